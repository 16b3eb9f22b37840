#include "coordinator/series/series_reader.h"

#include "coordinator/series/long_series.h"
#include "coordinator/series/wide_series.h"

namespace muster {

absl::StatusOr<ReadSeriesResult> ReadSeries(const SeriesSource& source) {
  SeriesGrid grid(source);
  const auto read_layout = source.spec().layout() == "rows" ? ReadWideSeries : ReadLongSeries;
  ReadSeriesResult result;
  MUSTER_ASSIGN_OR_RETURN(result.series, read_layout(source, grid));
  MUSTER_ASSIGN_OR_RETURN(result.summary, grid.Summarize(result.series));
  source.format.fixed = true;
  return result;
}

}  // namespace muster
