#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/features.h"

// Looks through rows before a worker has to. Notices begin with `part`, such as "the test data".
namespace muster {

// The rows that have a target, of which there must be one. `ignored` stands for none.
absl::StatusOr<Selection> RowsWithTarget(StoredDataset& dataset, const std::string& target,
                                         std::optional<double> ignored, std::string_view part,
                                         std::vector<std::string>& notices);

// Encodes each of `rows`, and counts the categories and the gaps that training did not have.
absl::Status CheckRows(StoredDataset& dataset, const Selection& rows, const Schema& schema,
                       const Supervision& supervision, std::string_view part,
                       std::vector<std::string>& notices);

}  // namespace muster
