#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/schema.h"
#include "muster/v1/spec.pb.h"

namespace muster {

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
