#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "engine/api/engine.h"
#include "engine/api/samples.h"
#include "engine/tables/table_network.h"

namespace muster {

// By column: how much the loss grows when the column's values are shuffled among the rows.
using Importances = std::map<std::string, double>;

// How many rows to measure on, for about a hundredth of the work that training on `trained` rows
// took. It is 0 if even a few rows would take too long. `work_per_row` is as in TableNetwork.
int64_t RowsForImportances(const Schema& schema, int64_t work_per_row, double trained);

// Adds to `importances` the permutation importance of each column, times `share`. It draws `rows`
// rows from `samples`, which must be held, and more than once if there are fewer.
absl::Status AddImportances(const TableNetwork& model, Engine& engine, Samples& samples,
                            int64_t rows, double share, Importances& importances);

}  // namespace muster
