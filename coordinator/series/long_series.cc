// SeriesReader, for the layouts `long` and `columns`, in which a row is a time.

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/series/grid_filler.h"
#include "coordinator/series/series_reader.h"
#include "core/schema.h"
#include "core/wire/series.h"
#include "core/wording.h"

namespace muster {
namespace {

// The code of each row's value, which is 0 if there is no such column.
void ReadCodes(const Block& block, size_t place, Dictionary& words, std::vector<uint32_t>& codes) {
  codes.assign(block.rows.size(), 0);
  if (place >= block.columns.size()) return;
  const BlockColumn& column = block.columns[place];
  std::vector<uint32_t> own;
  own.reserve(column.words.size());
  for (const std::string& word : column.words) own.push_back(words.CodeOf(word));
  for (size_t row = 0; row < codes.size(); ++row) {
    if (column.IsMissing(row)) continue;
    codes[row] = column.is_text() ? own[column.codes[row]] : words.CodeOf(CategoryAt(column, row));
  }
}

absl::Status CheckPresent(const Block& block, size_t place, const Dataset& dataset) {
  for (int64_t row = 0; place < block.columns.size() && row < block.rows.size(); ++row) {
    if (!block.columns[place].IsMissing(row)) continue;
    return Invalid("row ", block.rows.begin + row + 1, " has no value in column \"",
                   dataset.columns()[place].name,
                   "\", so it has no place in a series. If it holds a name such as NA, set the "
                   "source's missing: [].");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SeriesReader::SettleTimeColumn() {
  if (!spec_.has_time()) {
    std::vector<std::string> dates;
    for (const Column& column : parts_.dataset.columns()) {
      const bool free = std::ranges::count(format_.attributes, column.name, &Attribute::column) +
                            std::ranges::count(parts_.data.ignore(), column.name) ==
                        0;
      if (column.type == ColumnType::kTime && free) dates.push_back(column.name);
    }
    if (dates.size() > 1) {
      return Invalid("there are dates in ", NamedColumns(dates),
                     ". Name the rows' time in data.series.time.");
    }
    spec_.set_time(dates.empty() ? kNone : dates.front());
    Note(dates.empty() ? "no column holds dates, so the rows are taken in their order"
                       : absl::StrCat("the time is column \"", spec_.time(), "\""),
         ". To change that, set data.series.time.");
  }
  if (!HasTimeColumn(spec_)) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const size_t place, Find(spec_.time()));
  const ColumnType type = parts_.dataset.columns()[place].type;
  if (type == ColumnType::kTime && spec_.has_time_unit() && !format_.settled) {
    return Invalid("the time, \"", spec_.time(),
                   "\", holds dates, so remove data.series.time_unit");
  }
  if (type == ColumnType::kTime || type == ColumnType::kNumber) return absl::OkStatus();
  return Invalid("the time, \"", spec_.time(), "\", holds ", Contents(type),
                 ", not dates or numbers. If its dates have a form of their own, set the source's "
                 "date_format; write a quarter or a week as its first day.");
}

absl::Status SeriesReader::ReadStamps(Dictionary& names, std::vector<Stamps>& stamps) {
  StoredDataset& dataset = parts_.dataset;
  const size_t none = dataset.columns().size();
  size_t id = none;
  if (spec_.has_id()) {
    MUSTER_ASSIGN_OR_RETURN(id, Find(spec_.id()));
    if (dataset.columns()[id].width > 1)
      return Invalid("the id, \"", spec_.id(), "\", holds lists");
  } else {
    names.CodeOf(parts_.data.target());
    stamps.emplace_back().reserve(dataset.rows());
  }
  const size_t time = HasTimeColumn(spec_) ? dataset.PlaceOf(spec_.time()) : none;
  const size_t file = dataset.PlaceOf(kPathColumn);
  std::vector<bool> wanted(none + 1);
  wanted[id] = wanted[time] = wanted[file] = true;
  std::vector<uint32_t> owners;
  std::vector<uint32_t> files;
  return dataset.ForEachBlock(
      Selection::All(dataset.rows()), wanted, [&](const Block& block, auto ids) {
        MUSTER_RETURN_IF_ERROR(CheckPresent(block, id, dataset));
        MUSTER_RETURN_IF_ERROR(CheckPresent(block, time, dataset));
        ReadCodes(block, id, names, owners);
        ReadCodes(block, file, files_, files);
        stamps.resize(names.words().size());
        for (size_t row = 0; row < ids.size(); ++row) {
          stamps[owners[row]].push_back({time == none ? 0 : block.columns[time].numbers[row],
                                         files[row], static_cast<uint32_t>(ids[row])});
        }
        return absl::OkStatus();
      });
}

// Turns the times into seconds, sorts them, and settles their grid's spacing.
absl::Status SeriesReader::ConvertStamps(std::vector<Stamps>& stamps) {
  const Dataset& dataset = parts_.dataset;
  const bool numbers = dataset.columns()[dataset.PlaceOf(spec_.time())].type == ColumnType::kNumber;
  const bool infer = numbers && !spec_.has_time_unit() && (!format_.settled || format_.dated);
  std::string unit(spec_.has_time_unit() ? spec_.time_unit() : kNone);
  if (infer) unit = InferTimeUnit(stamps);
  if (numbers) summary_.set_time_unit(unit);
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
    const auto key = [](const Stamp& stamp) { return std::pair(stamp.time, stamp.row); };
    if (!std::ranges::is_sorted(own, {}, key)) std::ranges::sort(own, {}, key);
    earliest = std::min(earliest, own.front().time);
    latest = std::max(latest, own.back().time);
  }
  const bool dated = !numbers || unit != kNone;
  if (infer) {
    std::string reading = unit.starts_with("yyyy") ? unit : absl::StrCat("Unix time in ", unit);
    if (unit == "s") reading = "Unix time in seconds";
    Note(parts_.name, ": column \"", spec_.time(), "\" is read as ",
         dated ? reading : "plain numbers", ", from ", TimeText(earliest, dated), " to ",
         TimeText(latest, dated), ". If that is wrong, set data.series.time_unit.");
  }
  return SettleSpacing(stamps, dated);
}

absl::Status SeriesReader::CheckOverlaps(const Dictionary& names,
                                         const std::vector<Stamps>& stamps) const {
  for (size_t s = 0; s < stamps.size(); ++s) {
    const std::optional<Overlap> overlap = FindOverlap(stamps[s]);
    if (!overlap) continue;
    std::string_view advice = R"(If each file is a series, set data.series.id to "@path", or to )"
                              R"("@filename" to join the files of one name across folders.)";
    if (spec_.has_id()) advice = R"(Set data.series.id to what tells them apart, such as "@path".)";
    if (spec_.layout() == "columns") advice = "Give each series a column of its own.";
    return Invalid(files_.words()[overlap->first_file], " and ",
                   files_.words()[overlap->second_file], " cover the same times",
                   spec_.has_id() ? " under the id " : "",
                   spec_.has_id() ? Quoted(names.words()[s]) : "", " (",
                   Count(overlap->rows, "row"), ", from ", TimeText(overlap->from, format_.dated),
                   "), so they seem to be different series. ", advice);
  }
  return absl::OkStatus();
}

absl::Status SeriesReader::ReadTimes() {
  StoredDataset& dataset = parts_.dataset;
  MUSTER_RETURN_IF_ERROR(SettleTimeColumn());
  const bool by_columns = spec_.layout() == "columns";
  std::vector<size_t> targets;
  std::vector<std::string> members;  // The series that share some rows.
  if (by_columns) {
    MUSTER_ASSIGN_OR_RETURN(targets, FindValueColumns(/*lists=*/false));
    for (const size_t place : targets) members.push_back(dataset.columns()[place].name);
    Note(parts_.name, ": the series are ", NamedColumns(members));
  } else {
    MUSTER_ASSIGN_OR_RETURN(targets.emplace_back(), Find(parts_.data.target()));
    const ColumnType type = dataset.columns()[targets.front()].type;
    if (type != ColumnType::kNumber && type != ColumnType::kNone) {
      return Invalid("the target, \"", parts_.data.target(), "\", holds ", Contents(type),
                     ", but a forecast needs numbers");
    }
  }
  MUSTER_ASSIGN_OR_RETURN(const std::vector<size_t> attributes, FindAttributes());
  Dictionary names;
  std::vector<Stamps> stamps;
  MUSTER_RETURN_IF_ERROR(ReadStamps(names, stamps));
  const bool timed = HasTimeColumn(spec_);
  if (timed) {
    MUSTER_RETURN_IF_ERROR(ConvertStamps(stamps));
    MUSTER_RETURN_IF_ERROR(CheckOverlaps(names, stamps));
  }

  GridFiller filler(dataset, format_.attributes, format_.covariates, targets, attributes);
  for (size_t s = 0; s < stamps.size(); ++s) {
    const Stamps own = std::exchange(stamps[s], {});
    if (!by_columns) members = {names.words()[s]};
    const auto known = std::ranges::find_if(
        members, [&](const std::string& name) { return parts_.before.contains(name); });
    MUSTER_ASSIGN_OR_RETURN(const Placing placing,
                            Place(known == members.end() ? members.front() : *known, own, timed));
    MUSTER_RETURN_IF_ERROR(filler.Add(members, placing.timeline, own, placing.positions));
  }
  summary_.set_duplicates(filler.duplicates());
  return filler.Fill(series_);
}

}  // namespace muster
