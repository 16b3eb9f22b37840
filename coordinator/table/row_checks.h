#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/features.h"

// Validation of a table's rows, so that no worker meets a bad one. Notices begin with `part`, such
// as "the test data". A dataset whose first id is above 0 only goes on from others, so it may
// have nothing to train on.
namespace muster {

// Returns the rows that have a target, and fails if none has. The label `ignored` counts as
// missing.
absl::StatusOr<Selection> RowsWithTarget(StoredDataset& dataset, const std::string& target,
                                         std::optional<double> ignored, std::string_view part,
                                         std::vector<std::string>& notices, int64_t first_id = 0);

// Fails if any of `rows` cannot be encoded. Adds notices for the categories and the missing values
// that training did not have.
absl::Status CheckRows(StoredDataset& dataset, const Selection& rows, const Schema& schema,
                       const Supervision& supervision, std::string_view part,
                       std::vector<std::string>& notices);

}  // namespace muster
