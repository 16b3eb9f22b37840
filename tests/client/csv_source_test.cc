#include <fstream>
#include <random>

#include "absl/strings/str_join.h"
#include "arrow/array/array_binary.h"
#include "arrow/array/array_primitive.h"
#include "arrow/record_batch.h"
#include "client/sources/source.h"
#include "tests/expect.h"

namespace muster {
namespace {

using Rows = std::vector<std::string>;

std::string Show(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return "-";
  if (column.type_id() == arrow::Type::DOUBLE) {
    return absl::StrCat(static_cast<const arrow::DoubleArray&>(column).Value(row));
  }
  return absl::StrCat("'", static_cast<const arrow::StringArray&>(column).GetView(row), "'");
}

class CsvSourceTest : public testing::Test {
 protected:
  // The names, then a line per row: numbers bare, text in quotes, and a dash for what is missing.
  absl::StatusOr<Rows> Read(const std::vector<std::string>& files) {
    spec_.paths.clear();
    for (const std::string& text : files) {
      spec_.paths.push_back(folder_.path() / absl::StrCat(spec_.paths.size(), ".csv"));
      std::ofstream(spec_.paths.back(), std::ios::binary) << text;
    }
    MUSTER_ASSIGN_OR_RETURN(const auto source,
                            OpenSource(spec_, [this](const auto&) { return hint_; }));
    Rows rows = {absl::StrJoin(source->schema()->field_names(), " ")};
    while (true) {
      MUSTER_ASSIGN_OR_RETURN(const auto batch, source->Next());
      if (batch == nullptr) return rows;
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        rows.push_back(absl::StrJoin(
            batch->columns(), " ",
            [row](std::string* out, const auto& column) { *out += Show(*column, row); }));
      }
    }
  }

  TemporaryFolder folder_;
  SourceSpec spec_;
  ColumnHint hint_ = ColumnHint::kInfer;
};

TEST_F(CsvSourceTest, ReadsTheSameRowsHoweverTheFileWasSaved) {
  for (const char* text :
       {"x,y\n1.5,a\n-2,b\n", "x,y\n1.5,a\n-2,b", "x,y\r\n1.5,a\r\n-2,b\r\n", "x,y\r1.5,a\r-2,b\r",
        "\xEF\xBB\xBFx,y\n+1.5,a\n-2e0,b\n", "x;\ty\n1.5;\ta\n-2;\tb\n", "x\ty\n1.5\ta\n-2\tb\n",
        "x|y\n1.5|a\n-2|b\n", "\n  \n x , y\n\n 1.5, a\n \n-2, b\n\n",
        "\"x\",\"y\"\n\"1.5\",\"a\"\n\"-2\",\"b\"\n"}) {
    EXPECT_EQ(Must(Read({text})), (Rows{"x y", "1.5 'a'", "-2 'b'"})) << text;
  }
}

TEST_F(CsvSourceTest, NamesTheColumnsOfAFileWithoutAHeader) {
  EXPECT_EQ(Must(Read({"1,g\n2,b\n"})), (Rows{"c1 c2", "1 'g'", "2 'b'"}));
  EXPECT_EQ(Must(Read({"1,g\n"})), (Rows{"c1 c2", "1 'g'"}));
  EXPECT_EQ(Must(Read({"u,g\nv,g\n"})), (Rows{"c1 c2", "'u' 'g'", "'v' 'g'"}));
  spec_.header = true;
  EXPECT_EQ(Must(Read({"1,g\n2,b\n"})), (Rows{"1 g", "2 'b'"}));
}

TEST_F(CsvSourceTest, ReadsMissingValues) {
  EXPECT_EQ(Must(Read({"x,y\n1,a\nNA,?\n,\nNaN,b\n"})),
            (Rows{"x y", "1 'a'", "- -", "- -", "- 'b'"}));
}

TEST_F(CsvSourceTest, AStrayWordIsAnErrorAtItsLineAndNotACategory) {
  const std::string text = "temp,note\n1,\"two\nlines\"\n\n2,b\n?0.2,c\n";
  EXPECT_TRUE(
      FailsWith(Read({text}), "0.csv:6: column \"temp\" holds numbers, but this row has \"?0.2\""));
  hint_ = ColumnHint::kLabels;
  EXPECT_EQ(Must(Read({text})).back(), "'?0.2' 'c'");
}

TEST_F(CsvSourceTest, LabelsThatDifferOnlyAsTextStayApart) {
  for (const ColumnHint hint : {ColumnHint::kLabels, ColumnHint::kClasses}) {
    hint_ = hint;
    EXPECT_EQ(Must(Read({"v,n\n1.1,01\n1.10,02\n"})), (Rows{"v n", "'1.1' 1", "'1.10' 2"}));
  }
}

TEST_F(CsvSourceTest, DecimalCommasAreRefusedAndNotTakenForCategories) {
  EXPECT_TRUE(FailsWith(Read({"x;y\n1,5;a\n2,5;b\n"}), "0.csv:2: column \"x\" holds numbers"));
  EXPECT_TRUE(FailsWith(Read({"1,5;a\n2,5;b\n"}), "0.csv:1: column \"c1\" holds numbers"));
}

TEST_F(CsvSourceTest, SaysWhereAndWhatForABrokenFile) {
  EXPECT_TRUE(
      FailsWith(Read({"x,y\n1,2\n\n3\n"}), "0.csv:4: this row has 1 field, but the first has 2"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,2,3\n"}), "0.csv:2: this row has 3 fields"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n2,\"b\n3,c\n"}), "0.csv:3: a quote opens"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,5\" a\n2,\"b\n3,c\n4,\"d\n"}), "0.csv:3: a quote opens"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,caf\xE9\n"}), "0.csv:2: column \"y\" is not UTF-8"));
  EXPECT_TRUE(FailsWith(Read({"x,x\n1,2\n"}), "0.csv:1: columns 1 and 2 are both named \"x\""));
  EXPECT_TRUE(FailsWith(Read({"\x1F\x8B\x08"}), "gzip"));
  for (const char* empty : {"", "\n \n", "x,y\n"})
    EXPECT_TRUE(FailsWith(Read({empty}), "0.csv: there are no rows"));
}

TEST_F(CsvSourceTest, MatchesTheColumnsOfSeveralFilesByName) {
  EXPECT_EQ(Must(Read({"x,y\n1,a\n", "y,x\n", "y,x\nb,2\n"})), (Rows{"x y", "1 'a'", "2 'b'"}));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n", "x,z\n2,b\n"}), "1.csv: there is no column \"y\""));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n", "x,y,z\n2,b,3\n"}), "1.csv: there is a column \"z\""));
}

TEST_F(CsvSourceTest, KeepsEveryRowAndCountsEveryLineAcrossReads) {
  std::mt19937 random(3);
  std::string text = "n,note\r\n";
  Rows expected = {"n note"};
  while (text.size() < 3'500'000) {
    const std::string note =
        std::string(1 + random() % 40, 'a') + (random() % 5 == 0 ? ",\r\nb" : "");
    absl::StrAppend(&text, expected.size(), ",\"", note, "\"\r\n", random() % 9 == 0 ? "\r\n" : "");
    expected.push_back(absl::StrCat(expected.size(), " '", note, "'"));
  }
  EXPECT_TRUE(Must(Read({text})) == expected);
  const std::string place = absl::StrCat("0.csv:", std::ranges::count(text, '\n') + 1, ": ");
  EXPECT_TRUE(FailsWith(Read({text + "word,a\r\n"}), place + "column \"n\" holds numbers"));
  EXPECT_TRUE(FailsWith(Read({text + "1\r\n"}), place + "this row has 1 field"));
}

}  // namespace
}  // namespace muster
