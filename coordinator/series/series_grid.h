#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_source.h"
#include "coordinator/series/times/time_rules.h"
#include "muster/v1/job.pb.h"

namespace muster {

// The grid of one source's series, whatever its layout. It chooses the spacing, aligns times to it,
// bounds the memory that they take, and tells the user what moved. It borrows the source.
class SeriesGrid {
 public:
  // Where a series' stamps fall on its grid.
  struct Alignment {
    Timeline timeline;
    std::vector<int64_t> positions;
  };

  explicit SeriesGrid(const SeriesSource& source) : source_(source) {}

  // Call it before Align, unless the series have no times. `on_local_clock` says that the stamps
  // are on their rows' own clocks.
  absl::Status ChooseSpacing(std::span<const Stamps> stamps, bool dated, bool on_local_clock);

  // `timed` is false for stamps that only count rows. It drops those that fall into closed hours.
  absl::StatusOr<Alignment> Align(const std::string& name, Stamps& stamps, bool timed);

  // Counts values that the dataset has, against which Admit weighs the gaps.
  void AddValues(double count) { values_ += count; }
  // Call it before `copies` series are given the memory for an alignment.
  absl::Status Admit(const std::string& name, const Alignment& alignment, size_t copies);

  // Counts rows that shared a point with an earlier one.
  void AddDuplicates(int64_t count) { summary_.set_duplicates(summary_.duplicates() + count); }

  // Notes the unit of a time column that holds numbers.
  void SetTimeUnit(const std::string& unit) { summary_.set_time_unit(unit); }

  // Call it last. It drops the series that have no value, and gives the notices.
  absl::StatusOr<v1::SeriesSummary> Summarize(SeriesSet& all);

 private:
  absl::Status AdoptSpacing(std::span<const Stamps> stamps, const std::optional<Frequency>& found,
                            bool dated);

  const SeriesSource& source_;
  v1::SeriesSpec& spec_ = source_.spec();
  SeriesFormat& format_ = source_.format;
  v1::SeriesSummary summary_;
  double points_ = 0;  // Of the series so far.
  double values_ = 0;
  int64_t closed_rows_ = 0;
  bool coarsened_ = false;  // As the format is, or because this source is finer than the first.
};

}  // namespace muster
