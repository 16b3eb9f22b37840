#include "core/wording.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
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

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char letter : text) {
    if (absl::ascii_iscntrl(letter)) {
      absl::StrAppend(&printable, "\\x", absl::Hex(letter, absl::kZeroPad2));
    } else {
      printable += letter;
    }
  }
  return printable;
}

}  // namespace muster
