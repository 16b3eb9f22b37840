#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "engine/api/engine.h"
#include "engine/api/samples.h"
#include "engine/tables/table_network.h"

namespace muster {

// How much the loss grows when a column's values are shuffled among the rows.
struct Importance {
  double increase = 0;
  double variance = 0;  // Of `increase`, as an estimate from a sample of rows.
};
using Importances = std::map<std::string, Importance>;  // By column.

// How many rows to measure on, for about a hundredth of the work that training on `trained` rows
// took, or for `spare_work` if that is more. It is 0 if even a few rows would take too long. Work
// is counted as in TableNetwork.
int64_t RowsForImportances(const Schema& schema, int64_t work_per_row, double trained,
                           double spare_work);

// Adds to `importances` the permutation importance of each column, times `share`. It draws `rows`
// rows from `samples`, which must be held, and more than once if there are fewer.
absl::Status AddImportances(const TableNetwork& model, Engine& engine, Samples& samples,
                            int64_t rows, double share, Importances& importances);

}  // namespace muster
