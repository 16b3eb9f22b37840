// Random tables, saved in random ways, read back as they were. The seed is fixed; RC_PARAMS sets
// another, as in RC_PARAMS="seed=7 max_success=100000".

#include <cstdlib>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"
#include "rapidcheck.h"
#include "tests/client/source_fixture.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace muster {
namespace {

int Below(int count) { return *rc::gen::resize(100, rc::gen::inRange(0, count)); }
bool Chance(int one_in) { return Below(one_in) == one_in - 1; }
std::string OneOf(const std::vector<std::string>& choices) { return *rc::gen::elementOf(choices); }

// A way to save a table.
struct Style {
  std::string delimiter = OneOf({",", ";", "\t", "|", ";\t", ", ", "   "});
  std::string newline = OneOf({"\n", "\r\n"});
  std::string missing = OneOf({"NA", "?", "", "NULL"});
  std::string dates = OneOf({"%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%m/%d/%Y"});
  std::string thousands = OneOf({"", "", " ", "mark"});
  bool comma = Chance(2);
  bool quote_all = Chance(4);
  bool trailing = delimiter != "   " && Chance(4);

  std::string Line(std::vector<std::string> cells) const {
    for (std::string& cell : cells) {
      const bool plain = cell.find_first_of(delimiter + (delimiter == "   " ? "\"\n\t" : "\"\n")) ==
                             std::string::npos &&
                         (!cell.empty() || delimiter != "   ");
      if (quote_all || !plain) cell = "\"" + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + "\"";
    }
    return absl::StrJoin(cells, delimiter) + (trailing ? delimiter : "") + newline;
  }
};

// A value as Show gives it, as the style saves it, and as JSON.
struct Cell {
  std::string shown = "-";
  std::string saved;
  nlohmann::json json;
};

Cell RandomNumber(const Style& style) {
  const int cents = Below(400'000'000) - 200'000'000;
  std::string whole = absl::StrCat(std::abs(cents) / 100);
  const char* other_mark = style.comma ? "." : ",";
  for (auto at = std::ssize(whole) - 3; at > 0; at -= 3)
    whole.insert(at, style.thousands == "mark" ? other_mark : style.thousands);
  return {CategoryName(cents / 100.0),
          absl::StrFormat("%s%s%s%02d", cents < 0 ? "-" : "", whole, style.comma ? "," : ".",
                          std::abs(cents) % 100),
          cents / 100.0};
}

Cell RandomCell(ColumnType type, const Style& style) {
  if (type == ColumnType::kNumber) return RandomNumber(style);
  if (type == ColumnType::kText) {
    const std::string text = OneOf(
        {"red", "a, b", "5\" nail", "two\nlines", "x;y|z", "gr\u00FCn", "tab\there", "\"so\""});
    return {"'" + text + "'", text, text};
  }
  // Past the twelfth, so that the order of day and month is plain.
  const absl::Time day = absl::FromCivil(
      absl::CivilDay(1950 + Below(100), 1 + Below(12), 13 + Below(16)), absl::UTCTimeZone());
  const std::string iso = absl::FormatTime("%Y-%m-%d", day, absl::UTCTimeZone());
  return {iso, absl::FormatTime(style.dates, day, absl::UTCTimeZone()), iso};
}

struct Sample {
  Rows expected;
  std::string csv;
  std::string json_lines;
};

Sample RandomSample() {
  const Style style;
  std::vector<ColumnType> types = {ColumnType::kNumber};
  for (int more = 1 + Below(5); more > 0; --more)
    types.push_back(static_cast<ColumnType>(1 + Below(3)));
  std::ranges::rotate(types, types.begin() + Below(2));
  std::vector<std::string> names(types.size());
  for (size_t c = 0; c < types.size(); ++c) names[c] = absl::StrCat("name_", c);
  Sample sample{.expected = {absl::StrJoin(names, " ")}, .csv = OneOf({"", "\xEF\xBB\xBF"})};
  if (Chance(3))
    sample.csv += OneOf({"Results", "# made by a tool", "Sales report for the last year"}) +
                  style.newline + style.newline;
  sample.csv += style.Line(names);
  for (int rows = 6 + Below(40); rows > 0; --rows) {
    std::vector<std::string> shown;
    std::vector<std::string> saved;
    nlohmann::ordered_json json;
    const int gap = sample.expected.size() > 3 ? Below(12) : -1;
    for (int c = 0; c < std::ssize(types); ++c) {
      const Cell cell = c == gap ? Cell{.saved = style.missing} : RandomCell(types[c], style);
      shown.push_back(cell.shown);
      saved.push_back(cell.saved);
      json[names[c]] = cell.json;
    }
    sample.expected.push_back(absl::StrJoin(shown, " "));
    sample.csv += style.Line(saved) + (Chance(20) ? style.newline : "");
    sample.json_lines += json.dump() + style.newline;
  }
  if (Chance(3)) sample.csv += style.newline + "Source: ours" + style.newline;
  return sample;
}

class PropertyTest : public SourceFixture {
 protected:
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=2000", /*replace=*/0); }
};

TEST_F(PropertyTest, ATableReadsBackAsItWasHoweverItIsSaved) {
  EXPECT_TRUE(rc::check([this] {
    const Sample sample = RandomSample();
    RC_LOG() << sample.csv;
    RC_ASSERT(Must(Read({sample.csv})) == sample.expected);
    RC_ASSERT(Must(Read({sample.json_lines})) == sample.expected);
  }));
}

TEST_F(PropertyTest, AnyDoubleSurvivesItsShortestSpellingWithEitherMark) {
  EXPECT_TRUE(rc::check([] {
    const auto number =
        std::bit_cast<double>(*rc::gen::resize(100, rc::gen::arbitrary<uint64_t>()));
    RC_PRE(std::isfinite(number));
    RC_ASSERT(ParseNumber(CategoryName(number), '.').value_or(NAN) == number);
    RC_ASSERT(
        ParseNumber(absl::StrReplaceAll(CategoryName(number), {{".", ","}}), ',').value_or(NAN) ==
        number);
  }));
}

// The fuzz target aborts if what is read is unsound.
TEST_F(PropertyTest, ADamagedFileGivesSoundRowsOrAnError) {
  EXPECT_TRUE(rc::check([] {
    const Sample sample = RandomSample();
    std::string text = std::string(1, static_cast<char>(Below(256))) +
                       (Chance(4) ? sample.json_lines : sample.csv);
    for (int edits = 1 + Below(6); edits > 0; --edits) {
      text.replace(Below(static_cast<int>(text.size())), Below(9),
                   OneOf({"\"", ",", "\n", "\r", " ", "\xFF", "[", "\t", ";", "0"}));
    }
    RC_ASSERT(LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size()) ==
              0);
  }));
}

}  // namespace
}  // namespace muster
