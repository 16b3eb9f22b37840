#pragma once

#include "coordinator/series/series_grid.h"

namespace muster {

// Reads series in wide format: the layout `rows`, in which each row is a series.
absl::StatusOr<SeriesSet> ReadWideSeries(const SeriesSource& source, SeriesGrid& grid);

}  // namespace muster
