#pragma once

#include "coordinator/series/series_grid.h"

namespace muster {

// Reads the layout `rows`, in which a row is a series.
absl::StatusOr<SeriesSet> ReadWideSeries(const SeriesSource& source, SeriesGrid& grid);

}  // namespace muster
