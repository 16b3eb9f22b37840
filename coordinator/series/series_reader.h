#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_memory.h"
#include "coordinator/series/series_set.h"
#include "coordinator/series/time_rules.h"
#include "coordinator/storage/stored_dataset.h"
#include "muster/v1/job.pb.h"

namespace muster {

// What all the sources of a job must agree on. A trained model settles it, or else the first
// source.
struct SeriesFormat {
  std::vector<Attribute> attributes;  // The past covariates, the future ones, and the static ones.
  size_t covariates = 0;
  bool settled = false;
  bool dated = false;
  Frequency spacing;
  bool coarsened = false;  // The grid is coarser than the rows, which fall into its periods.

  bool local = false;         // Times are those of the rows' own clocks.
  std::optional<bool> zoned;  // As in SeriesSchema.
  // A model of format version 1 knows no zones and few forms of digits, and tells spaces apart.
  bool first_rules = false;
  std::string time_unit;  // Of the first source, if its times were numbers.

  // `schema` has `series` if it is a trained model's.
  static SeriesFormat Of(const v1::DataSpec& data, const v1::Schema& schema);
};

// Puts the rows of one dataset on their series' grids. It borrows all that it is given, and fills
// in the keys of `data.series` that it infers. Call Read once.
class SeriesReader {
 public:
  struct Parts {
    StoredDataset& dataset;
    v1::DataSpec& data;
    SeriesFormat& format;
    const SeriesSet& before;  // The series that this source may continue.
    std::string name;         // For notices: "the test data".
    std::vector<std::string>& notices;
    SeriesMemory& memory;
  };

  explicit SeriesReader(Parts parts) : parts_(std::move(parts)) {}

  // Each of the series has a value, or continues one that has.
  absl::StatusOr<SeriesSet> Read();
  const v1::SeriesSummary& summary() const { return summary_; }

 private:
  // Where a series' stamps fall on its grid.
  struct Placing {
    Timeline timeline;
    std::vector<int64_t> positions;
  };

  // In wide_series.cc.
  absl::Status ReadRows();
  absl::StatusOr<std::optional<Stamps>> TimesOfHeader(std::span<const size_t> columns);
  absl::Status ReadRow(const Block& block, size_t row, std::span<const size_t> columns,
                       const std::optional<Stamps>& times, const std::string& name);

  // In long_series.cc, for the layouts in which a row is a time.
  absl::Status ReadTimes();
  absl::Status SettleTimeColumn();
  absl::Status ReadStamps(Dictionary& names, std::vector<Stamps>& stamps);
  absl::Status ConvertStamps(std::vector<Stamps>& stamps);
  absl::Status CheckZones();
  void SettleClock(std::vector<Stamps>& stamps);
  Zone ZoneOf(const Stamps& stamps) const;
  absl::Status CheckOverlaps(const Dictionary& names, const std::vector<Stamps>& stamps) const;

  absl::StatusOr<size_t> Find(const std::string& column) const;
  absl::StatusOr<std::vector<size_t>> FindAll(const std::vector<std::string>& columns) const;
  // The places of the attributes' columns.
  absl::StatusOr<std::vector<size_t>> FindAttributes();
  // The columns that have no other role, all of which must hold numbers.
  absl::StatusOr<std::vector<size_t>> FindValueColumns(bool lists) const;
  absl::Status SettleSpacing(std::span<const Stamps> stamps, bool dated);
  absl::Status AdoptSpacing(std::span<const Stamps> stamps, const std::optional<Frequency>& found,
                            bool dated);
  // `timed` is false for stamps that only count rows. It drops those that fall into closed hours.
  absl::StatusOr<Placing> Place(const std::string& name, Stamps& stamps, bool timed);
  // Before `copies` series are given the memory for a placing.
  absl::Status Admit(const std::string& name, const Placing& placing, size_t copies);
  absl::Status Summarize();
  template <typename... Words>
  void Note(const Words&... words) {
    parts_.notices.push_back(absl::StrCat(words...));
  }

  Parts parts_;
  v1::SeriesSpec& spec_ = *parts_.data.mutable_series();
  SeriesFormat& format_ = parts_.format;
  SeriesSet series_;
  v1::SeriesSummary summary_;
  Dictionary files_;
  std::vector<int32_t> offsets_;  // Of each row's zone. Empty if all are UTC.
  bool has_zone_ = false;
  bool on_local_clock_ = false;
  double points_ = 0;  // Of the series so far.
  double values_ = 0;  // That the dataset has room for.
  int64_t closed_rows_ = 0;
  bool coarsened_ = false;  // As the format is, or because this source is finer than the first.
};

}  // namespace muster
