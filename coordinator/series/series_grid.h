#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_source.h"
#include "coordinator/series/times/time_rules.h"
#include "muster/v1/job.pb.h"

namespace muster {

// The regular time grid of one source's series, whatever its layout. It chooses the spacing, aligns
// times to it, bounds the memory that the series take, and tells the user what moved. It borrows
// the source, and is used by one thread.
class SeriesGrid {
 public:
  // Where a series' stamps fall on its grid.
  struct Alignment {
    Timeline timeline;
    std::vector<int64_t> positions;
  };

  explicit SeriesGrid(const SeriesSource& source) : source_(source) {}

  // Infers the grid's spacing, or checks the stamps against a fixed one. Call it before Align,
  // unless the series have no times. `on_local_clock` says that the stamps are in local time.
  absl::Status ChooseSpacing(std::span<const Stamps> stamps, bool dated, bool on_local_clock);

  // Finds the position of each of a series' stamps, and drops the stamps that fall into closed
  // hours. `timed` is false for stamps that only count rows.
  absl::StatusOr<Alignment> Align(const std::string& name, Stamps& stamps, bool timed);

  // Counts values that the dataset has, against which ReserveMemory weighs the gaps.
  void AddValues(double count) { values_ += count; }
  // Reserves memory for `copies` series with this alignment, before they are allocated. Fails if
  // they would be mostly gaps.
  absl::Status ReserveMemory(const std::string& name, const Alignment& alignment, size_t copies);

  // Counts rows that shared a point with an earlier one.
  void AddDuplicates(int64_t count) { summary_.set_duplicates(summary_.duplicates() + count); }

  // Notes the unit of a time column that holds numbers.
  void SetTimeUnit(const std::string& unit) { summary_.set_time_unit(unit); }

  // Drops the series that have no value, gives the notices, and returns a summary. Call it last.
  absl::StatusOr<v1::SeriesSummary> Summarize(SeriesSet& all);

 private:
  absl::Status AdoptSpacing(std::span<const Stamps> stamps, const std::optional<Frequency>& found,
                            bool dated);

  const SeriesSource& source_;
  v1::SeriesSpec& spec_ = source_.spec();
  SeriesFormat& format_ = source_.format;
  v1::SeriesSummary summary_;
  double points_ = 0;  // The grid points of the series so far.
  double values_ = 0;
  int64_t closed_rows_ = 0;
  bool coarsened_ = false;  // The format is coarsened, or this source is finer than the first.
};

}  // namespace muster
