#include "coordinator/series/wide_series.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "coordinator/series/row_keys.h"
#include "core/base/wording.h"
#include "core/data/dates.h"
#include "core/data/schema.h"
#include "core/series/time_units.h"
#include "core/wire/series.h"

namespace muster {

namespace {

// The seconds that a column's name spells, as a date or as yyyymm or yyyymmdd, or else NaN.
double DateOfName(const std::string& name, DayOrder order) {
  if (const std::optional<Date> date = ParseDate(name, order)) {
    return static_cast<double>(date->micros) / kMicrosPerSecond;
  }
  return InSeconds(CategoryNumber(name).value_or(0), name.size() == 6 ? "yyyymm" : "yyyymmdd");
}

double YearOfName(const std::string& name) {
  const double year = CategoryNumber(name).value_or(0);
  return year > 1700 && year < 2200 ? year : kMissingNumber;
}

// Reads one source in the layout `rows`. It borrows its arguments. Call Read once.
class WideReader {
 public:
  WideReader(const SeriesSource& source, SeriesGrid& grid) : source_(source), grid_(grid) {}

  absl::StatusOr<SeriesSet> Read();

 private:
  absl::StatusOr<std::optional<Stamps>> TimesOfHeader(std::span<const size_t> columns);
  absl::Status ReadRow(const Block& block, size_t row, std::span<const size_t> columns,
                       const std::optional<Stamps>& times, const std::string& name);

  const SeriesSource& source_;
  SeriesGrid& grid_;
  v1::SeriesSpec& spec_ = source_.spec();
  SeriesFormat& format_ = source_.format;
  SeriesSet series_;
};

// Returns a stamp for each column of values, if they are named by dates or years. A stamp's `row`
// is then an index into `columns`.
absl::StatusOr<std::optional<Stamps>> WideReader::TimesOfHeader(std::span<const size_t> columns) {
  if (spec_.time() == kNone) return std::nullopt;
  const auto name_of = [&](const Stamp& stamp) {
    return source_.dataset.columns()[columns[stamp.row]].name;
  };
  const auto is_time = [](const Stamp& stamp) { return !std::isnan(stamp.time); };
  // The names are read in three ways: with the day first, with the month first, and as years.
  std::array<Stamps, 3> readings;
  for (uint32_t i = 0; i < columns.size(); ++i) {
    const std::string name = name_of({.row = i});
    readings[0].push_back({DateOfName(name, DayOrder::kDayFirst), 0, i});
    readings[1].push_back({DateOfName(name, DayOrder::kMonthFirst), 0, i});
    readings[2].push_back({YearOfName(name), 0, i});
  }
  const auto times_in = [&](const Stamps& stamps) {
    return std::ranges::count_if(stamps, is_time);
  };
  Stamps& best = *std::ranges::max_element(readings, {}, times_in);
  if (2 * times_in(best) <= std::ssize(columns)) {
    if (format_.fixed)
      return Invalid("its columns are not named by times, as in the training data");
    spec_.set_time(kNone);
    return std::nullopt;
  }
  if (const auto odd = std::ranges::find_if_not(best, is_time); odd != best.end()) {
    return Invalid("the columns of values are named by times, but ", Quoted(name_of(*odd)),
                   " is not. Add it to data.ignore or data.static.");
  }
  if (&best == readings.data() && times_in(readings[1]) == times_in(best) &&
      !std::ranges::equal(best, readings[1], {}, &Stamp::time, &Stamp::time)) {
    return Invalid(
        "the columns are named by dates that may have the day or the month first. Write "
        "them as 2024-01-31, or set data.series.time to none.");
  }
  std::ranges::stable_sort(best, {}, &Stamp::time);
  MUSTER_RETURN_IF_ERROR(grid_.ChooseSpacing({&best, 1}, /*dated=*/&best != &readings.back(),
                                             /*on_local_clock=*/false));
  return std::move(best);
}

absl::Status WideReader::ReadRow(const Block& block, size_t row, std::span<const size_t> columns,
                                 const std::optional<Stamps>& times, const std::string& name) {
  std::vector<double> values;
  for (const size_t place : columns) {
    const size_t width = source_.dataset.columns()[place].width;
    if (times && width > 1) return Invalid("a column that is named by a time holds lists");
    const auto own = std::span(block.columns[place].numbers).subspan(row * width, width);
    values.insert(values.end(), own.begin(), own.end());
  }
  // Gaps at the end only pad the row.
  while (!times && values.size() > 1 && std::isnan(values.back())) values.pop_back();
  Stamps stamps = times.value_or(Stamps(values.size()));
  grid_.AddValues(static_cast<double>(values.size()));
  MUSTER_ASSIGN_OR_RETURN(const SeriesGrid::Alignment alignment,
                          grid_.Align(name, stamps, times.has_value()));
  MUSTER_RETURN_IF_ERROR(grid_.ReserveMemory(name, alignment, 1));
  const auto [entry, added] = series_.try_emplace(name);
  if (!added) {
    return Invalid("row ", block.rows.begin + row + 1, " is a second row of series ", Quoted(name),
                   ". With layout: rows, each series has one.");
  }
  Series& series =
      entry->second = {.timeline = alignment.timeline, .first = alignment.positions.front()};
  series.GrowTo(alignment.positions.back() + 1, 0);
  double count = 0;
  for (size_t i = 0; i < stamps.size(); ++i) {
    const double value = values[times ? stamps[i].row : i];
    if (std::isnan(value)) continue;
    double& mean = series.target[alignment.positions[i] - series.first];
    count = std::isnan(mean) ? 1 : count + 1;
    mean = count == 1 ? value : mean + (value - mean) / count;
    if (count > 1) grid_.AddDuplicates(1);
  }
  return absl::OkStatus();
}

absl::StatusOr<SeriesSet> WideReader::Read() {
  StoredDataset& dataset = source_.dataset;
  if (const Column& first = dataset.columns().front();
      IdColumns(spec_).empty() && !format_.fixed && first.type == ColumnType::kText &&
      std::ranges::count(source_.data.static_(), first.name) == 0) {
    spec_.set_id(first.name);
    source_.Note("the series' id is column \"", first.name, "\"");
  }
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> ids, source_.FindAll(IdColumns(spec_)));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> places, source_.FindAttributes());
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> columns,
                          source_.FindValueColumns(/*lists=*/true));
  if (ids.empty() && !format_.fixed) {
    source_.Note("the series are numbered by their rows, and begin at column \"",
                 dataset.columns()[columns.front()].name,
                 "\". If that is an id, set data.series.id.");
  }
  MUSTER_ASSIGN_OR_RETURN(const std::optional<Stamps> times, TimesOfHeader(columns));

  std::vector<std::vector<double>> statics(places.size());
  const auto read = [&](const Block& block, std::span<const uint64_t> rows) -> absl::Status {
    for (const size_t place : columns) {
      MUSTER_RETURN_IF_ERROR(
          CheckNumbers(block.columns[place].numbers, block.rows.begin, dataset.columns()[place]));
    }
    for (size_t s = 0; s < places.size(); ++s) {
      MUSTER_RETURN_IF_ERROR(format_.attributes[s].Read(block, places[s], statics[s]));
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      for (const size_t id : ids) {
        if (!block.columns[id].IsMissing(row)) continue;
        return Invalid("row ", rows[row] + 1, " has no value in column \"",
                       dataset.columns()[id].name, "\"");
      }
      const std::string name = ids.empty() ? absl::StrCat(rows[row] + 1)
                                           : SeriesName(block, row, ids, format_.legacy_v1);
      MUSTER_RETURN_IF_ERROR(ReadRow(block, row, columns, times, name));
      Series& series = series_.at(name);
      for (const std::vector<double>& values : statics) series.statics.push_back(values[row]);
    }
    return absl::OkStatus();
  };
  MUSTER_RETURN_IF_ERROR(dataset.ForEachBlock(
      Selection::All(dataset.rows()), std::vector<bool>(dataset.columns().size(), true), read));
  return std::move(series_);
}

}  // namespace

absl::StatusOr<SeriesSet> ReadWideSeries(const SeriesSource& source, SeriesGrid& grid) {
  return WideReader(source, grid).Read();
}

}  // namespace muster
