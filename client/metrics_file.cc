#include "client/metrics_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// An epoch's stats, with its validation scores as val_accuracy and so on.
Json Flat(const v1::EpochStats& stats) {
  Json flat = ToJson(stats);
  if (!stats.has_validation()) return flat;
  const Json scores = flat["validation"];
  flat.erase("validation");
  for (const auto& [name, value] : scores.items()) flat["val_" + name] = value;
  return flat;
}

}  // namespace

absl::StatusOr<MetricsFile> MetricsFile::Open(const std::filesystem::path& path) {
  MUSTER_ASSIGN_OR_RETURN(File file, File::Open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
  return MetricsFile(std::move(file));
}

void MetricsFile::Inherit(const std::filesystem::path& path, int64_t epoch) {
  const std::string text = ReadFile(path).value_or("");
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  if (!columns_.empty() || lines.empty() || !lines.front().starts_with("epoch,")) return;
  columns_ = absl::StrSplit(lines.front(), ',');
  absl::StrAppend(&pending_, lines.front(), "\n");
  for (const std::string_view line : lines) {
    int64_t own = 0;
    if (absl::SimpleAtoi(line.substr(0, line.find(',')), &own) && own <= epoch) AddRow(own, line);
  }
}

// Every name and value here is Muster's own, so none needs quoting.
void MetricsFile::Add(const v1::EpochStats& stats) {
  Json flat = Flat(stats);
  if (columns_.empty()) {
    for (const auto& [name, value] : flat.items()) columns_.push_back(name);
    pending_ += absl::StrJoin(columns_, ",") + "\n";
  }
  std::vector<std::string> cells;
  for (const std::string& name : columns_) {
    const Json& value = flat[name];
    const std::string text = value.is_string() ? value.get<std::string>() : Dump(value);
    cells.push_back(text == "null" ? "" : text);
  }
  AddRow(stats.epoch(), absl::StrJoin(cells, ","));
}

void MetricsFile::AddRow(int64_t epoch, std::string_view row) {
  starts_.emplace_back(epoch, written_ + pending_.size());
  absl::StrAppend(&pending_, row, "\n");
}

absl::Status MetricsFile::DropAfter(int64_t epoch) {
  MUSTER_RETURN_IF_ERROR(Flush());
  for (; !starts_.empty() && starts_.back().first > epoch; starts_.pop_back()) {
    written_ = starts_.back().second;
  }
  if (ftruncate(file_.descriptor(), static_cast<off_t>(written_)) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, file_.name());
}

absl::Status MetricsFile::Flush() {
  written_ += pending_.size();
  return file_.Write(std::exchange(pending_, ""));
}

}  // namespace muster
