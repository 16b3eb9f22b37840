#pragma once

#include "coordinator/series/series_grid.h"

namespace muster {

// Reads series in long format: the layouts `long` and `columns`, in which each row has one time.
absl::StatusOr<SeriesSet> ReadLongSeries(const SeriesSource& source, SeriesGrid& grid);

}  // namespace muster
