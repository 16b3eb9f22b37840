#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/base/hash.h"
#include "core/data/schema.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// The approximate size of the sample from which a column's robust scale is fitted.
inline constexpr int64_t kScalingSample = 8192;

// Whether the value `id` is in a deterministic sample of about `wanted` out of `all` values.
inline bool IsSampled(uint64_t id, int64_t all, int64_t wanted) {
  return all <= wanted || Mix(id) % static_cast<uint64_t>(all) < static_cast<uint64_t>(wanted);
}

struct FittedSchema {
  Schema schema;
  bool has_large_values = false;  // Some values are beyond float32. CheckRows will say where.
};

// Fits scalers and sorted vocabularies for the feature `columns`, and a numeric target's scaler, on
// the rows of `train`. A column with no value in those rows is left out. Errors begin with the key
// at fault.
absl::StatusOr<FittedSchema> FitFeatures(const v1::JobSpec& spec,
                                         const std::vector<std::string>& columns,
                                         const Feature& target, StoredDataset& dataset,
                                         const Selection& train, std::vector<std::string>& notices);

}  // namespace muster
