#include "core/base/wording.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace muster {
namespace {

// The Levenshtein distance, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]) ? 0 : 1;
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + change}));
    }
  }
  return row.back();
}

// The length of the control character that `text` starts with, or 0. Besides ASCII's, it counts the
// C1 controls, and the bidirectional marks that reorder the rest of a line.
size_t ControlBytesAtStart(std::string_view text) {
  if (absl::ascii_iscntrl(text.front())) return 1;
  const auto within = [text](std::string_view first, std::string_view last) {
    const std::string_view start = text.substr(0, first.size());
    return first <= start && start <= last;
  };
  if (within("\xC2\x80", "\xC2\x9F")) return 2;
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  return within("\xE2\x80\xAA", "\xE2\x80\xAE") || within("\xE2\x81\xA6", "\xE2\x81\xA9") ? 3 : 0;
}

}  // namespace

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Suggest(std::string_view name, std::span<const std::string> choices) {
  constexpr size_t kMostListed = 12;
  if (choices.empty()) return "";
  const std::string& nearest = *std::ranges::min_element(
      choices, {}, [&](const std::string& choice) { return EditDistance(name, choice); });
  if (EditDistance(name, nearest) <= std::max(name.size(), nearest.size()) / 2) {
    return absl::StrCat("; did you mean \"", nearest, "\"?");
  }
  const auto listed = choices.first(std::min(choices.size(), kMostListed));
  return absl::StrCat("; the choices are \"", absl::StrJoin(listed, "\", \""), "\"",
                      listed.size() < choices.size()
                          ? absl::StrCat(" and ", choices.size() - listed.size(), " more")
                          : "");
}

std::string Alternatives(std::span<const std::string> names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

std::string NoSuchColumn(std::string_view name, std::span<const std::string> columns) {
  const std::string lack = absl::StrCat("there is no column \"", name, "\"");
  if (columns.front() != "c1" || columns.back() != absl::StrCat("c", columns.size())) {
    const bool numbered = name.size() > 1 && name.front() == 'c' &&
                          std::ranges::all_of(name.substr(1), absl::ascii_isdigit);
    return lack + Suggest(name, columns) +
           (numbered ? " (if the data has no header, set header: false)" : "");
  }
  return absl::StrCat(lack, "; the data was read as having no header, so its columns are c1 to ",
                      columns.back(), ". If it has one, set header: true.");
}

std::string NamedColumns(std::span<const std::string> names) {
  const auto shown = names.first(std::min<size_t>(names.size(), 5));
  return absl::StrCat(Count(std::ssize(names), "column"), " (\"", absl::StrJoin(shown, "\", \""),
                      shown.size() < names.size() ? "\", ...)" : "\")");
}

std::string NewerFormat(std::string_view found, int known) {
  return absl::StrCat("it has format ", found, ", and this Muster reads up to ", known,
                      ". Use a newer Muster.");
}

std::string ByteSize(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 999.5) return absl::StrFormat("%.3g %s", bytes, unit);
    bytes /= 1000;
  }
  return absl::StrFormat("%.1f TB", bytes);
}

std::string BriefTime(double seconds) {
  if (seconds < 0.9995e-3) return absl::StrFormat("%.3g µs", seconds * 1e6);
  return seconds < 0.9995 ? absl::StrFormat("%.3g ms", seconds * 1e3)
                          : absl::StrFormat("%.1f s", seconds);
}

std::string Quoted(std::string_view text) {
  size_t shown = std::min<size_t>(text.size(), 60);
  // Do not cut inside a UTF-8 character.
  while (shown > 0 && shown < text.size() && (text[shown] & 0xC0) == 0x80) --shown;
  return absl::StrCat("\"", text.substr(0, shown), shown < text.size() ? "...\"" : "\"");
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t control = ControlBytesAtStart(text);
    for (const char byte : text.substr(0, control)) {
      absl::StrAppend(&printable, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
    if (control == 0) printable += text.front();
    text.remove_prefix(std::max<size_t>(control, 1));
  }
  return printable;
}

}  // namespace muster
