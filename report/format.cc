#include "report/format.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "core/base/wording.h"

namespace muster {

std::string AlignedTable(std::vector<Row> rows) {
  const auto width_of = [](const std::string& cell) -> size_t {
    return std::ranges::count_if(cell, [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t c = 0; c < row.size(); ++c) {
      row[c] = Printable(row[c]);
      widths[c] = std::max(widths[c], width_of(row[c]));
    }
  }
  std::string text;
  for (Row& row : rows) {
    for (size_t c = 0; c < row.size(); ++c) row[c].append(widths[c] - width_of(row[c]), ' ');
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(absl::StrJoin(row, "  ")), "\n");
  }
  return text;
}

std::string FormatNumber(double number) { return absl::StrFormat("%#.4g", number); }

std::string LocalTime(double unix_seconds) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(std::llround(unix_seconds)),
                          absl::LocalTimeZone());
}

std::string ScoreText(double score) {
  return std::isnan(score) ? "undefined" : FormatNumber(score);
}

std::string Abbreviate(double number) {
  if (number >= 999'500) return absl::StrFormat("%.3gM", number / 1e6);
  return number >= 999.5 ? absl::StrFormat("%.3gk", number / 1e3) : absl::StrFormat("%.3g", number);
}

std::string DurationText(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (seconds < 0.9995) return absl::StrFormat("%.0f ms", seconds * 1000);
  if (whole < 60) return absl::StrFormat("%.1f s", seconds);
  if (whole < 3600) return absl::StrFormat("%dm %02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh %02dm", whole / 3600, whole / 60 % 60);
}

std::string Share(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : absl::StrFormat("%.0f%%", percent);
}

}  // namespace muster
