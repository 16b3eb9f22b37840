#pragma once

#include "coordinator/series/series_grid.h"

namespace muster {

// Reads the layouts `long` and `columns`, in which a row is a time.
absl::StatusOr<SeriesSet> ReadLongSeries(const SeriesSource& source, SeriesGrid& grid);

}  // namespace muster
