#include "coordinator/table/schema_notices.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// With fewer categories than this, their number and their spelling say little.
constexpr int64_t kManyCategories = 10;

using Notice = std::optional<std::string>;

bool IsNumber(std::string_view text) {
  double number = 0;
  return absl::SimpleAtod(text, &number);
}

Notice Gaps(const Schema& schema) {
  std::vector<std::string> columns;
  bool clipped = false;
  for (const Feature& feature : schema.features) {
    if (!feature.flag_missing || feature.categorical()) continue;
    clipped |= feature.clip > 0;
    if (columns.empty() || columns.back() != feature.column) columns.push_back(feature.column);
  }
  if (columns.empty()) return std::nullopt;
  return absl::StrCat("missing numbers in ", NamedColumns(columns), " are filled with the ",
                      clipped ? "median" : "mean", ", and flagged");
}

Notice NumbersAsText(const Feature& feature) {
  const std::vector<std::string>& names = feature.categories;
  const auto amounts = std::ranges::count_if(names, [](const std::string& name) {
    return IsNumber(
        absl::StrReplaceAll(name, {{"$", ""}, {"€", ""}, {"£", ""}, {"%", ""}, {",", ""}}));
  });
  const auto word = std::ranges::find_if_not(names, IsNumber);
  if (amounts < kManyCategories || 2 * amounts < std::ssize(names) ||
      feature.type != ColumnType::kText)
    return std::nullopt;
  if (word == names.end()) {
    return absl::StrCat("holds numbers as text, so its ", names.size(),
                        " values count as categories");
  }
  return absl::StrCat("looks like numbers, but \"", *word, "\" is not one, so its ", names.size(),
                      " values count as categories");
}

Notice MostlyDistinct(const Feature& feature, int64_t rows) {
  const int64_t count = std::ssize(feature.categories);
  if (count < kManyCategories || 2 * count <= rows) return std::nullopt;
  return absl::StrCat("has ", count, " categories in ", rows,
                      " rows, as an id or free text would. If it is one, add it to data.ignore.");
}

}  // namespace

Notice FindNearDuplicates(const std::vector<std::string>& names) {
  absl::flat_hash_map<std::string, std::string_view> spellings;
  for (const std::string& name : names) {
    double number = 0;
    std::string plain = absl::SimpleAtod(name, &number) && std::abs(number) < 0x1p53
                            ? CategoryName(number)
                            : absl::AsciiStrToLower(absl::StripSuffix(name, "."));
    absl::RemoveExtraAsciiWhitespace(&plain);
    if (const auto [first, added] = spellings.emplace(plain, name); !added) {
      return absl::StrCat("both \"", first->second, "\" and \"", name,
                          "\", which count as different");
    }
  }
  return std::nullopt;
}

void NoteSuspectColumns(const Schema& schema, const v1::DataSpec& data, int64_t rows,
                        std::vector<std::string>& notices) {
  if (const Notice gaps = Gaps(schema)) notices.push_back(*gaps);
  const auto note = [&](const Feature& feature, bool declared) {
    Notice notice = declared ? std::nullopt : NumbersAsText(feature);
    if (!notice && &feature != &schema.target) notice = MostlyDistinct(feature, rows);
    if (const Notice pair = notice ? std::nullopt : FindNearDuplicates(feature.categories))
      notice = "has " + *pair;
    if (notice) notices.push_back(absl::StrCat("column \"", feature.column, "\" ", *notice));
  };
  note(schema.target, !data.classes().empty());
  for (const Feature& feature : schema.features) {
    note(feature, std::ranges::count(data.categorical(), feature.column) > 0);
  }
}

}  // namespace muster
