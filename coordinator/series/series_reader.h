#pragma once

#include "coordinator/series/series_source.h"
#include "muster/v1/job.pb.h"

namespace muster {

// The series of one dataset, and the summary that is shown to the user.
struct ReadSeriesResult {
  SeriesSet series;  // Each series has a value, or continues an earlier one.
  v1::SeriesSummary summary;
};

// Puts the rows of one dataset on their series' grids, in any layout.
absl::StatusOr<ReadSeriesResult> ReadSeries(const SeriesSource& source);

}  // namespace muster
