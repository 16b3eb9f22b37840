#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/base/hash.h"
#include "core/data/schema.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// About how many of a column's values give its robust scale.
inline constexpr int64_t kScalingSample = 8192;

// Chooses about `wanted` of `all` values by their ids, and all of them if there are no more.
inline bool IsSampled(uint64_t id, int64_t all, int64_t wanted) {
  return all <= wanted || Mix(id) % static_cast<uint64_t>(all) < static_cast<uint64_t>(wanted);
}

struct FittedSchema {
  Schema schema;
  bool has_large_values = false;  // Some are beyond float32. Encoding the rows will say where.
};

// Fits scalers and sorted vocabularies for the features `columns`, and a numeric target's scaler,
// on the rows of `train`. A column with no value in them is left out. Errors begin with the key at
// fault.
absl::StatusOr<FittedSchema> FitFeatures(const v1::JobSpec& spec,
                                         const std::vector<std::string>& columns,
                                         const Feature& target, StoredDataset& dataset,
                                         const Selection& train, std::vector<std::string>& notices);

}  // namespace muster
