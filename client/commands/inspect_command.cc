#include "client/commands/inspect_command.h"

#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "client/job_file/source_yaml.h"
#include "client/sources/source.h"
#include "client/terminal/event_printer.h"
#include "client/terminal/terminal.h"
#include "core/base/exit_codes.h"
#include "core/base/limits.h"
#include "core/data/moments.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "nlohmann/json.hpp"
#include "report/format.h"

namespace muster {
namespace {

// The summary statistics of one column, gathered chunk by chunk.
class ColumnSummary {
 public:
  void Add(const Column& column, const ColumnValues& values) {
    column_ = column;
    moments_.Add(values.numbers);
    const int64_t rows =
        values.ends.empty() ? std::ssize(values.numbers) / column.width : std::ssize(values.ends);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const double> list = values.NumbersOf({row, row + 1}, column.width);
      if (std::ranges::all_of(list, [](double number) { return std::isnan(number); })) continue;
      ++present_;
      widths_.Add(std::ssize(list));
    }
    for (const ImageSize& size : values.image_sizes) {
      ++present_;
      widths_.Add(size.width);
      heights_.Add(size.height);
    }
    if (column.type == ColumnType::kImage) return;
    for (const std::string_view text : values.texts) {
      if (text.empty()) continue;
      if (present_++ == 0 || text < first_) first_ = text;
      if (text > last_) last_ = text;
      if (distinct_.size() <= kMaxCategories) distinct_.insert(absl::HashOf(text));
    }
  }

  Json ToJson(int64_t rows) const {
    // The documented types have none for a column with no values, so it is shown as numbers.
    const ColumnType type = column_.type == ColumnType::kNone ? ColumnType::kNumber : column_.type;
    Json json = {{"name", column_.name},
                 {"type", NameOf(static_cast<v1::ColumnType>(type))},
                 {"missing", rows - present_}};
    if (type == ColumnType::kList && widths_.least >= widths_.most)
      json["width"] = present_ > 0 ? widths_.most : column_.width;
    if (type == ColumnType::kList && widths_.least < widths_.most)
      json["lengths"] = {widths_.least, widths_.most};
    if (type == ColumnType::kImage) {
      json.update({{"widths", {widths_.least, widths_.most}},
                   {"heights", {heights_.least, heights_.most}}});
      return json;
    }
    if (type == ColumnType::kText) {
      json.update({{"min", first_}, {"max", last_}});
      if (distinct_.size() <= kMaxCategories) json["distinct"] = distinct_.size();
      return json;
    }
    // A mean's last digits depend on where the chunks were cut.
    const double mean = std::strtod(absl::StrFormat("%.12g", moments_.mean).c_str(), nullptr);
    for (const auto& [name, value] :
         {std::pair("min", moments_.least), {"max", moments_.most}, {"mean", mean}}) {
      json[name] = moments_.count == 0 ? Json() : FormatNumber(value);
    }
    if (moments_.too_large > 0) json["too_large"] = moments_.too_large;
    return json;
  }

 private:
  Json FormatNumber(double value) const {
    if (column_.type == ColumnType::kTime) return DateText(value);
    return value == std::floor(value) && std::abs(value) < 0x1p53
               ? Json(static_cast<int64_t>(value))
               : Json(value);
  }

  struct Extent {
    int64_t least = INT64_MAX;
    int64_t most = 0;

    void Add(int64_t size) {
      least = std::min(least, size);
      most = std::max(most, size);
    }
  };

  Column column_;
  Extent widths_;  // Of its lists or its images.
  Extent heights_;
  int64_t present_ = 0;
  Moments moments_;
  std::string first_;
  std::string last_;
  absl::flat_hash_set<size_t> distinct_;
};

absl::StatusOr<Json> Inspect(Source& source) {
  const std::vector<std::string>& unreadable = source.description().unreadable;
  const std::map<std::string, std::string> repeated = source.repeated();
  const auto hint = [&](const std::string& name) {
    return std::ranges::count(unreadable, name) > 0 || repeated.contains(name)
               ? ColumnHint::kUnused
               : ColumnHint::kRagged;
  };
  MUSTER_RETURN_IF_ERROR(source.Start(hint));
  std::vector<ColumnSummary> summaries(source.names().size());
  ReadingProgress progress("reading");
  int64_t rows = 0;
  while (true) {
    MUSTER_ASSIGN_OR_RETURN(const Chunk* chunk, source.Next());
    if (chunk == nullptr) break;
    for (size_t c = 0; c < summaries.size(); ++c)
      summaries[c].Add(chunk->columns[c], chunk->values[c]);
    progress.Show(rows += chunk->rows, source.Progress());
  }
  Json report = {{"rows", rows}, {"columns", Json::array()}};
  for (size_t c = 0; c < summaries.size(); ++c) {
    if (hint(source.names()[c]) == ColumnHint::kUnused) continue;
    Json column = summaries[c].ToJson(rows);
    if (source.IsDoubtful(c))
      column = {{"name", column["name"]}, {"type", column["type"]}, {"ambiguous", true}};
    report["columns"].push_back(std::move(column));
  }
  if (!source.spec().paths.empty()) report["files"] = source.spec().paths.size();
  for (const auto& [name, value] : source.Dialect()) {
    if (!value.empty()) report["dialect"][name] = value;
  }
  report["notices"] = source.Notices();
  for (const auto& [name, message] : repeated) report["notices"].push_back(message);
  if (!unreadable.empty())
    report["notices"].push_back(
        "left out " + NamedColumns(unreadable) +
        " of a type that Muster cannot read; a job must ignore such columns");
  return report;
}

std::string CellText(const Json& column, const char* name) {
  const Json value = column.value(name, Json());
  if (value.is_string())
    return column["type"] == "text" ? Quoted(value.get<std::string>()) : value.get<std::string>();
  if (value.is_number_float()) return absl::StrFormat("%.6g", value.get<double>());
  return value.is_null() ? "" : Dump(value);
}

std::string ReportText(const Json& report) {
  std::string text = absl::StrCat(Count(report["rows"], "row"), ", ",
                                  Count(std::ssize(report["columns"]), "column"));
  if (report.value("files", 1) > 1) absl::StrAppend(&text, ", ", Count(report["files"], "file"));
  for (const auto& [name, value] : report["dialect"].items())
    absl::StrAppend(&text, "; ", name, ": ", value.get<std::string>());
  text = Printable(text) + "\n";
  for (const std::string notice : report["notices"])
    absl::StrAppend(&text, "note: ", Printable(notice), "\n");
  std::vector<std::vector<std::string>> rows = {
      {"COLUMN", "TYPE", "MISSING", "MIN", "MAX", "MEAN", ""}};
  for (const Json& column : report["columns"]) {
    std::string remark;
    if (column["type"] == "text")
      remark = column.contains("distinct") ? CellText(column, "distinct") + " distinct"
                                           : "too many categories for a feature";
    if (column.contains("ambiguous")) remark = "ambiguous: a job that uses it is refused";
    if (column.contains("width")) remark = Count(column["width"], "number") + " each";
    const auto span = [&](const char* name) {
      return absl::StrCat(Dump(column[name][0]), " to ", Dump(column[name][1]));
    };
    if (column.contains("lengths")) remark = span("lengths") + " numbers each";
    if (column.contains("widths"))
      remark = absl::StrCat(span("widths"), " pixels wide, ", span("heights"), " high");
    if (column.contains("too_large"))
      remark = Count(column["too_large"], "value") + " beyond float32";
    rows.push_back({column["name"], column["type"], CellText(column, "missing"),
                    CellText(column, "min"), CellText(column, "max"), CellText(column, "mean"),
                    remark});
  }
  return text + AlignedTable(rows);
}

}  // namespace

ExitCodeOr InspectCommand(const InspectOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(SourceSpec spec, ReadSourceArguments("source", options.source));
  spec.allows_doubt = true;
  MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source, Source::Open(std::move(spec)));
  MUSTER_ASSIGN_OR_RETURN(const Json report, Inspect(*source));
  MUSTER_RETURN_IF_ERROR(Print(options.json ? Dump(report) + "\n" : ReportText(report)));
  return kExitDone;
}

}  // namespace muster
