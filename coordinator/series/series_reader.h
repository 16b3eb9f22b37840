#pragma once

#include "coordinator/series/series_source.h"
#include "muster/v1/job.pb.h"

namespace muster {

struct ReadSeriesResult {
  SeriesSet series;  // Each has a value, or continues one that has.
  v1::SeriesSummary summary;
};

// Puts the rows of one dataset on their series' grids, in any layout.
absl::StatusOr<ReadSeriesResult> ReadSeries(const SeriesSource& source);

}  // namespace muster
