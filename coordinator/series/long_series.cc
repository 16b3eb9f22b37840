#include "coordinator/series/long_series.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/series/grid_filler.h"
#include "coordinator/series/row_keys.h"
#include "coordinator/series/times/calendars.h"
#include "coordinator/series/times/infer_time_unit.h"
#include "core/base/wording.h"
#include "core/data/schema.h"
#include "core/series/time_units.h"
#include "core/wire/series.h"

namespace muster {
namespace {

absl::Status CheckPresent(const Block& block, size_t place, const Dataset& dataset) {
  for (int64_t row = 0; row < block.rows.size(); ++row) {
    if (!block.columns[place].IsMissing(row)) continue;
    return Invalid("row ", block.rows.begin + row + 1, " has no value in column \"",
                   dataset.columns()[place].name,
                   "\", so it has no place in a series. If it holds a name such as NA, set the "
                   "source's missing: [].");
  }
  return absl::OkStatus();
}

std::optional<int> AsOffset(double seconds) {
  return std::abs(seconds) < kDay ? std::optional(static_cast<int>(seconds)) : std::nullopt;
}

std::string UnitText(const std::string& unit) {
  if (unit == kNone) return "plain numbers";
  if (unit == "s") return "Unix time in seconds";
  return unit.starts_with("yyyy") ? unit : absl::StrCat("Unix time in ", unit);
}

// Counts the times that fall into closed hours, which are not on the grid.
int64_t CountClosed(std::span<const Stamps> series, const SeriesFormat& format) {
  int64_t closed = 0;
  for (const Stamps& stamps : series.first(format.spacing.open.empty() ? 0 : series.size())) {
    const Timeline timeline =
        format.coarsened ? CalendarTimeline(format.spacing) : FitTimeline(stamps, format.spacing);
    closed += std::ranges::count_if(stamps, [&](const Stamp& stamp) {
      return timeline.IsClosed(stamp.time, format.coarsened);
    });
  }
  return closed;
}

// Reads one source in the layout `long` or `columns`. It borrows its arguments. Call Read once.
class LongReader {
 public:
  LongReader(const SeriesSource& source, SeriesGrid& grid) : source_(source), grid_(grid) {}

  absl::StatusOr<SeriesSet> Read();

 private:
  absl::Status ChooseTimeColumn();
  absl::Status ReadStamps(Dictionary& names, std::vector<Stamps>& stamps);
  absl::Status ConvertStamps(std::vector<Stamps>& stamps);
  absl::Status CheckZones();
  void ChooseClock(std::vector<Stamps>& stamps);
  Zone ZoneOf(const Stamps& stamps) const;
  absl::Status CheckOverlaps(const Dictionary& names, const std::vector<Stamps>& stamps) const;

  const SeriesSource& source_;
  SeriesGrid& grid_;
  v1::SeriesSpec& spec_ = source_.spec();
  SeriesFormat& format_ = source_.format;
  SeriesSet series_;
  Dictionary files_;
  std::vector<int32_t> offsets_;  // Each row's offset from UTC. Empty if all rows are in UTC.
  bool has_zone_ = false;
  bool on_local_clock_ = false;
};

absl::Status LongReader::ChooseTimeColumn() {
  if (!spec_.has_time() && spec_.time_columns().empty()) {
    std::vector<std::string> dates;
    for (const Column& column : source_.dataset.columns()) {
      const bool free = std::ranges::count(format_.attributes, column.name, &Attribute::column) +
                            std::ranges::count(source_.data.ignore(), column.name) ==
                        0;
      if (column.type == ColumnType::kTime && free) dates.push_back(column.name);
    }
    if (dates.size() > 1) {
      return Invalid("there are dates in ", NamedColumns(dates),
                     ". Name the rows' time in data.series.time.");
    }
    spec_.set_time(dates.empty() ? kNone : dates.front());
    source_.Note(dates.empty() ? "no column holds dates, so the rows are taken in their order"
                               : absl::StrCat("the time is column \"", spec_.time(), "\""),
                 ". To change that, set data.series.time.");
  }
  if (!HasTimeColumn(spec_)) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> places, source_.FindAll(TimeColumns(spec_)));
  const Column& first = source_.dataset.columns()[places.front()];
  if (first.type == ColumnType::kTime && spec_.has_time_unit() && !format_.fixed) {
    return Invalid("the time, \"", first.name, "\", holds dates, so remove data.series.time_unit");
  }
  return CheckTimeParts(source_.dataset.columns(), places);
}

absl::Status LongReader::ReadStamps(Dictionary& names, std::vector<Stamps>& stamps) {
  StoredDataset& dataset = source_.dataset;
  const size_t none = dataset.columns().size();
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> ids, source_.FindAll(IdColumns(spec_)));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> times, source_.FindAll(TimeColumns(spec_)));
  if (ids.empty()) {
    names.CodeOf(source_.data.target());
    stamps.emplace_back().reserve(dataset.rows());
  }
  std::vector<size_t> keys = ids;
  keys.insert(keys.end(), times.begin(), times.end());
  const size_t file = dataset.ColumnIndex(kPathColumn);
  const size_t zone = dataset.ColumnIndex(kOffsetColumn);
  const bool zoned = zone != none && dataset.columns()[zone].type == ColumnType::kNumber;
  std::vector<bool> wanted(none + 1);
  for (const size_t place : keys) wanted[place] = true;
  wanted[file] = wanted[zone] = true;

  std::vector<uint32_t> owners;
  std::vector<uint32_t> files;
  const auto read = [&](const Block& block, std::span<const uint64_t> rows) -> absl::Status {
    for (const size_t place : keys) MUSTER_RETURN_IF_ERROR(CheckPresent(block, place, dataset));
    ReadSeriesCodes(block, ids, format_.legacy_v1, names, owners);
    ReadSeriesCodes(block, {&file, file == none ? 0U : 1U}, /*verbatim=*/true, files_, files);
    stamps.resize(names.words().size());
    for (size_t row = 0; row < rows.size(); ++row) {
      RowTime at;
      if (!times.empty()) {
        const double offset = zoned ? block.columns[zone].numbers[row] : kMissingNumber;
        MUSTER_ASSIGN_OR_RETURN(at,
                                TimeOfRow(block, row, dataset.columns(), times, AsOffset(offset)));
      }
      has_zone_ |= at.offset.has_value();
      if (const int offset = at.offset.value_or(0); offset != 0 && !format_.legacy_v1) {
        offsets_.resize(dataset.rows());
        offsets_[rows[row]] = offset;
      }
      stamps[owners[row]].push_back({at.time, files[row], static_cast<uint32_t>(rows[row])});
    }
    return absl::OkStatus();
  };
  return dataset.ForEachBlock(Selection::All(dataset.rows()), wanted, read);
}

// Checks that the source names zones if and only if the training data did. On a grid in UTC, an
// hour with its zone and without it would be two different points.
absl::Status LongReader::CheckZones() {
  if (!format_.fixed) {
    if (!has_zone_ || !offsets_.empty()) format_.zoned = has_zone_;
    return absl::OkStatus();
  }
  if (format_.local || format_.spacing.Seconds() >= kDay || !format_.spacing.open.empty()) {
    return absl::OkStatus();
  }
  if (format_.zoned == true && !has_zone_) {
    return Invalid("its times have no zone, unlike those of the training data. Give them theirs, ",
                   "as in 2024-01-05T09:00+01:00, or with pandas' tz_localize.");
  }
  if (format_.zoned == false && !offsets_.empty()) {
    return Invalid("its times have a zone, unlike those of the training data. Remove it, or if ",
                   "training's were in UTC, convert them to that.");
  }
  return absl::OkStatus();
}

// Converts the times to local time, if the grid is in local time.
void LongReader::ChooseClock(std::vector<Stamps>& stamps) {
  if (offsets_.empty()) return;
  std::vector<Stamps> local = stamps;
  for (Stamps& own : local) {
    for (Stamp& stamp : own) stamp.time += offsets_[stamp.row];
    SortStamps(own);
  }
  if (!format_.fixed) {
    format_.local = KeepsLocalTime(stamps, local, Frequency::Parse(spec_.frequency()));
  }
  // Training may have seen no zone, or only an offset of 0, as in London's winter.
  on_local_clock_ = format_.local ||
                    (format_.fixed && (format_.spacing.Seconds() >= kDay ||
                                       CountClosed(local, format_) < CountClosed(stamps, format_)));
  if (on_local_clock_) stamps = std::move(local);
}

Zone LongReader::ZoneOf(const Stamps& stamps) const {
  Zone zone{.local = on_local_clock_};
  if (offsets_.empty()) return zone;
  for (const Stamp& stamp : stamps) {
    if (zone.offsets.empty() || zone.offsets.rbegin()->second != offsets_[stamp.row]) {
      zone.offsets[stamp.time] = offsets_[stamp.row];
    }
  }
  return zone;
}

// Turns the times into seconds, sorts them, and chooses their grid's spacing.
absl::Status LongReader::ConvertStamps(std::vector<Stamps>& stamps) {
  const Dataset& dataset = source_.dataset;
  const bool numbers =
      spec_.has_time() &&
      dataset.columns()[dataset.ColumnIndex(spec_.time())].type == ColumnType::kNumber;
  const bool infer = numbers && !spec_.has_time_unit() && (!format_.fixed || format_.dated);
  std::string unit(spec_.has_time_unit() ? spec_.time_unit() : kNone);
  if (infer) unit = InferTimeUnit(stamps, format_.time_unit, !format_.legacy_v1);
  if (numbers && !format_.fixed) format_.time_unit = unit;
  if (numbers) grid_.SetTimeUnit(unit);
  double earliest = HUGE_VAL;
  double latest = -HUGE_VAL;
  for (Stamps& own : stamps) {
    for (Stamp& stamp : own) {
      const double number = stamp.time;
      stamp.time = numbers ? InSeconds(number, unit) : number;
      if (!std::isnan(stamp.time)) continue;
      return Invalid("row ", stamp.row + 1, ", column \"", spec_.time(), "\": ", number,
                     " is not a time in the unit ", unit);
    }
    SortStamps(own);
    earliest = std::min(earliest, own.front().time);
    latest = std::max(latest, own.back().time);
  }
  const bool dated = !numbers || unit != kNone;
  if (infer) {
    source_.Note(source_.name, ": column \"", spec_.time(), "\" is read as ", UnitText(unit),
                 ", from ", TimeText(earliest, dated), " to ", TimeText(latest, dated),
                 ". If that is wrong, set data.series.time_unit.");
  }
  if (!numbers) {
    MUSTER_RETURN_IF_ERROR(CheckZones());
    ChooseClock(stamps);
  }
  return grid_.ChooseSpacing(stamps, dated, on_local_clock_);
}

absl::Status LongReader::CheckOverlaps(const Dictionary& names,
                                       const std::vector<Stamps>& stamps) const {
  for (size_t s = 0; s < stamps.size(); ++s) {
    const std::optional<Overlap> overlap = FindOverlap(stamps[s]);
    if (!overlap) continue;
    std::string_view advice = R"(If each file is a series, set data.series.id to "@path", or to )"
                              R"("@filename" to join the files of one name across folders.)";
    const bool has_id = !IdColumns(spec_).empty();
    if (has_id) advice = R"(Set data.series.id to what tells them apart, such as "@path".)";
    if (spec_.layout() == "columns") advice = "Give each series a column of its own.";
    return Invalid(files_.words()[overlap->first_file], " and ",
                   files_.words()[overlap->second_file], " cover the same times",
                   has_id ? " under the id " : "", has_id ? Quoted(names.words()[s]) : "", " (",
                   Count(overlap->rows, "row"), ", from ", TimeText(overlap->from, format_.dated),
                   "), so they seem to be different series. ", advice);
  }
  return absl::OkStatus();
}

absl::StatusOr<SeriesSet> LongReader::Read() {
  StoredDataset& dataset = source_.dataset;
  MUSTER_RETURN_IF_ERROR(ChooseTimeColumn());
  const bool by_columns = spec_.layout() == "columns";
  std::vector<size_t> targets;
  std::vector<std::string> members;  // The series that the current rows give values to.
  if (by_columns) {
    MUSTER_ASSIGN_OR_RETURN(targets, source_.FindValueColumns(/*lists=*/false));
    for (const size_t place : targets) members.push_back(dataset.columns()[place].name);
    source_.Note(source_.name, ": the series are ", NamedColumns(members));
  } else {
    MUSTER_ASSIGN_OR_RETURN(targets.emplace_back(), source_.Find(source_.data.target()));
    const ColumnType type = dataset.columns()[targets.front()].type;
    if (type != ColumnType::kNumber && type != ColumnType::kNone) {
      return Invalid("the target, \"", source_.data.target(), "\", holds ", Contents(type),
                     ", but a forecast needs numbers");
    }
  }
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> attributes, source_.FindAttributes());
  Dictionary names;
  std::vector<Stamps> stamps;
  MUSTER_RETURN_IF_ERROR(ReadStamps(names, stamps));
  const bool timed = HasTimeColumn(spec_);
  if (timed) {
    MUSTER_RETURN_IF_ERROR(ConvertStamps(stamps));
    MUSTER_RETURN_IF_ERROR(CheckOverlaps(names, stamps));
  }

  GridFiller filler(dataset, format_.attributes, format_.covariates, targets, attributes);
  grid_.AddValues(static_cast<double>(dataset.rows()) * static_cast<double>(targets.size()));
  std::vector<Zone> zones;
  for (size_t s = 0; s < stamps.size(); ++s) {
    Stamps own = std::exchange(stamps[s], {});
    zones.push_back(ZoneOf(own));
    if (!by_columns) members = {names.words()[s]};
    const auto known = std::ranges::find_if(
        members, [&](const std::string& name) { return source_.before.contains(name); });
    MUSTER_ASSIGN_OR_RETURN(
        const SeriesGrid::Alignment alignment,
        grid_.Align(known == members.end() ? members.front() : *known, own, timed));
    MUSTER_RETURN_IF_ERROR(grid_.ReserveMemory(members.front(), alignment, members.size()));
    filler.Add(members, alignment.timeline, own, alignment.positions);
  }
  grid_.AddDuplicates(filler.duplicates());
  MUSTER_RETURN_IF_ERROR(filler.Fill(series_));
  for (auto& [name, series] : series_) series.zone = zones[by_columns ? 0 : names.CodeOf(name)];
  return std::move(series_);
}

}  // namespace

absl::StatusOr<SeriesSet> ReadLongSeries(const SeriesSource& source, SeriesGrid& grid) {
  return LongReader(source, grid).Read();
}

}  // namespace muster
