// Finding the table in a CSV file.

#include <random>

#include "core/base/limits.h"
#include "tests/client/source_fixture.h"

namespace muster {
namespace {

using testing::HasSubstr;
using CsvTest = SourceFixture;

TEST_F(CsvTest, ReadsTheSameRowsHoweverTheFileWasSaved) {
  for (const char* text :
       {"x,y\n1.5,a\n-2,b\n", "x,y\n1.5,a\n-2,b", "x,y\r\n1.5,a\r\n-2,b\r\n", "x,y\r1.5,a\r-2,b\r",
        "\xEF\xBB\xBFx,y\n+1.5,a\n-2e0,b\n", "x;\ty\n1.5;\ta\n-2;\tb\n", "x\ty\n1.5\ta\n-2\tb\n",
        "x|y\n1.5|a\n-2|b\n", "\n  \n x , y\n\n 1.5, a\n \n-2, b\n\n",
        "\"x\",\"y\"\n\"1.5\",\"a\"\n\"-2\",\"b\"\n", "  x   y\n1.5   a \n -2\t\"b\"\n",
        "x;y\n1,5;a\n-2;b\n", "x,y,,\n1.5,a,,\n-2,b,,\n", "x,y\n1.5,a,\n-2,b\n",
        "x,y,\n1.5,a\n-2,b\n", "sep=:\nx:y\n1.5:a\n-2:b\n",
        "x , y\n\"1.5\" , \"a\"\n-2,  \"b\"\n"}) {
    EXPECT_EQ(Must(Read({text})), (Rows{"x y", "1.5 'a'", "-2 'b'"})) << text;
    EXPECT_EQ(notices_, "") << text;
  }
}

TEST_F(CsvTest, SaysWhatItSkipsAroundAndWithinTheTable) {
  for (const auto& [text, notice] : std::vector<std::pair<std::string, std::string>>{
           {"Sales, by month\nMade by us\n\nx,y,z\n1,2,a\n3,4,b\n",
            "0.csv:1: skipped 2 lines above the table, from \"Sales, by month\""},
           {"Sales,,\nExported,2024-01-05,\n,,\nx,y,z\n1,2,a\n3,4,b\n",
            "0.csv:1: skipped 2 lines above"},
           {"x,y,z\nmm,kg,\n1,2,a\n3,4,b\n", "0.csv:2: skipped \"mm,kg,\" as a second header row"},
           {"x,y,z\n-,---,\n1,2,a\n3,4,b\n", "0.csv:2: skipped \"-,---,\" as a second header row"},
           {"x,y,z\n1,2,a\n3,4,b\n\nSource: us, 2024\n",
            "0.csv:5: skipped 1 line below the table, from \"Source: us, 2024\""},
           {"x,y,z\n1,2,a\n3,4,b\nTotal,6,\n", "0.csv:4: skipped 1 line below"},
           {"x,y,z\n1,2,a\n,,\n,,\n3,4,b\n", "0.csv:3: skipped an empty row (and 1 more like it)"},
           {"x,y,z\n1,2,a\nx,y,z\n3,4,b\n", "0.csv:3: skipped a repeat of the header"}}) {
    EXPECT_EQ(Must(Read({text})), (Rows{"x y z", "1 2 'a'", "3 4 'b'"})) << text;
    EXPECT_THAT(notices_, HasSubstr(notice));
  }
}

TEST_F(CsvTest, KeepsRowsThatOnlyLookLikeTitlesOrTotals) {
  EXPECT_EQ(Must(Read({"k,n\nTotal,1\nPart,2\nTotal,3\n"})).size(), 4);
  EXPECT_EQ(Must(Read({"k,m,n\na,1,2\nb,,\n"})).back(), "'b' - -");
  EXPECT_EQ(Must(Read({"a,,\nb,1,2\nc,3,4\n"})).at(1), "'a' - -");
  spec_.skip_footer = 0;
  EXPECT_EQ(Must(Read({"k,n\nPart,2\nTotal,3\n"})).back(), "'Total' 3");
}

TEST_F(CsvTest, SkipsTheLinesThatItIsToldTo) {
  spec_.skip_rows = 2;
  spec_.skip_footer = 1;
  EXPECT_EQ(Must(Read({"\"open\n9,9\nx,y\n1,2\n8,8\n"})), (Rows{"x y", "1 2"}));
  EXPECT_TRUE(FailsWith(Read({"a\nb\nx,y\n1,2\n3,4\nw,5\nend\n"}), "0.csv:6: column \"x\""));
}

TEST_F(CsvTest, NamesTheColumnsOfAFileWithoutAHeader) {
  EXPECT_EQ(Must(Read({"1,g\n2,b\n"})), (Rows{"c1 c2", "1 'g'", "2 'b'"}));
  EXPECT_EQ(Must(Read({"1,g\n"})), (Rows{"c1 c2", "1 'g'"}));
  EXPECT_EQ(Must(Read({"u,g\nv,g\n"})), (Rows{"c1 c2", "'u' 'g'", "'v' 'g'"}));
  EXPECT_EQ(Must(Read({"1,5;a\n2,5;b\n"})), (Rows{"c1 c2", "1.5 'a'", "2.5 'b'"}));
  spec_.header = true;
  EXPECT_EQ(Must(Read({"1,g\n2,b\n"})), (Rows{"1 g", "2 'b'"}));
}

TEST_F(CsvTest, TakesYearsOrACountForAHeader) {
  EXPECT_EQ(Must(Read({"k,2021,2022,2023\na,5,1,2\n"})).front(), "k 2021 2022 2023");
  EXPECT_EQ(Must(Read({",0,1,2,3,4,5\n0,5,1,2,7,7,7\n"})).front(), "c1 0 1 2 3 4 5");
  EXPECT_EQ(Must(Read({"0,1,2,label\n0.5,0.25,0.1,a\n"})).front(), "0 1 2 label");
  EXPECT_THAT(notices_, HasSubstr("if it is a row, set header: false"));
  EXPECT_EQ(Must(Read({"1,2,3,a\n5,1,2,b\n"})).size(), 3);
}

TEST_F(CsvTest, ReadsWhatOtherProgramsWrite) {
  for (const char* text :
       {"# made by me\n# run 3\n# x y\n1 2\n3 4\n5 6\n",
        " x | y \n---+---\n 1 | 2\n 3 | 4\n 5 | 6\n(3 rows)\n\n",
        "x,y\n1,2\n\xEF\xBB\xBFx,y\n3,4\n5,6\n", "x,y\n1,2\n3,4\n5,6\nMean,4\nTotal,12\n"}) {
    EXPECT_EQ(Must(Read({text})), (Rows{"x y", "1 2", "3 4", "5 6"})) << text;
  }
  EXPECT_EQ(Must(Read({"label,pixels\n0,70 80 0 72\n1,5 6 7 8\n"})).back(), "1 '5 6 7 8'");
  EXPECT_EQ(Must(Read({"tags,b\na|b|c,0.5\nd|e|f,1\n"})).back(), "'d|e|f' 1");
  EXPECT_EQ(Must(Read({"Sales report,,\n,,\na,1,2\nb,3,4\nSource: us,,\n"})),
            (Rows{"c1 c2 c3", "'a' 1 2", "'b' 3 4"}));
}

TEST_F(CsvTest, AHeaderThatIsOneShortShiftsNoName) {
  EXPECT_EQ(Must(Read({"x y\nr1 1 2\nr2 3 4\nr3 5 6\n"})).front(), "c1 x y");
  EXPECT_THAT(notices_, HasSubstr("the header is one name short"));
  spec_.header = true;
  EXPECT_TRUE(FailsWith(Read({"x,y\n7,1,2\n7,3,4\n7,5,6\n"}),
                        "0.csv:2: this row has 3 fields, but the table has 2"));
}

TEST_F(CsvTest, AFirstRowWithAStrayWordIsNeitherAHeaderNorUnits) {
  EXPECT_TRUE(
      FailsWith(Read({"oops,1,a\n0,0,a\n1,1,b\n"}), "0.csv:1: column \"c1\" holds numbers"));
  EXPECT_TRUE(FailsWith(Read({"x,y,k\n<0.1,<0.1,c\n1,1,a\n2,2,b\n"}),
                        "0.csv:2: column \"x\" holds numbers"));
}

TEST_F(CsvTest, ReadsOneColumn) {
  EXPECT_EQ(Must(Read({"Full name\nAnn Lee\nBob Ray\n"})).back(), "'Bob Ray'");
  EXPECT_EQ(Must(Read({"x\r\n1\r\n\r\n3\r\n\"\"\r\n\r\n"})), (Rows{"x", "1", "-", "3", "-"}));
  EXPECT_EQ(Must(Read({"x\n1,5\n2,25\n"})), (Rows{"x", "1.5", "2.25"}));
  EXPECT_EQ(Must(Read({"when\n2024-01-05 10:30\n"})), (Rows{"when", "2024-01-05T10:30:00Z"}));
}

TEST_F(CsvTest, ReadsEachEncodingAndNormalFormAsTheSameText) {
  using std::string_literals::operator""s;
  for (const std::string& text :
       {"x,y\n1,caf\u00E9\n"s, "x,y\n1,cafe\u0301\n"s, "x,y\n1,caf\xE9\n"s,
        "\xFF\xFEx\0,\0y\0\n\0001\0,\0c\0a\0f\0\xE9\0"s, "\0x\0,\0y\0\n\0001\0,\0c\0a\0f\0\xE9"s}) {
    EXPECT_EQ(Must(Read({text})), (Rows{"x y", "1 'caf\u00E9'"})) << text;
  }
  EXPECT_EQ(Must(Read({"x,y\n" + Times(400'000, "1,a\n") + "2,\x80\n"})).back(), "2 '\u20AC'");
  EXPECT_THAT(notices_, HasSubstr("was read as WINDOWS-1252"));
  spec_.encoding = "CP1251";
  EXPECT_EQ(Must(Read({"x,y\n1,\xE4\xE0\n"})).back(), "1 '\u0434\u0430'");
}

TEST_F(CsvTest, SaysWhereAndWhatForABrokenFile) {
  EXPECT_TRUE(
      FailsWith(Read({"x,y\n1,2\n\n3\n"}), "0.csv:4: this row has 1 field, but the table has 2"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,2,3\n"}), "0.csv:2: this row has 3 fields"));
  EXPECT_TRUE(FailsWith(Read({"k,y,z\na,1,2\nb,3,4\nc,5"}), "0.csv:4: this row has 2 fields"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n2,\"b\n3,c\n"}), "0.csv:3: a quote opens"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,5\" a\n2,\"b\n3,c\n4,\"d\n"}), "0.csv:3: a quote opens"));
  EXPECT_TRUE(
      FailsWith(Read({"x,y\n1,\u00E9\u00E9\n2,caf\xE9\n"}), "0.csv:3: column \"y\" is not UTF-8"));
  EXPECT_TRUE(FailsWith(Read({"x,x\n1,2\n"}), "columns 1 and 2 are both named \"x\""));
  EXPECT_TRUE(FailsWith(Read({"\x1F\x8B\x08"}), "the gzip data is cut short"));
  EXPECT_TRUE(FailsWith(Read({"x,y,\n" + Times(400'000, "1,2,\n") + "1,2,3\n"}),
                        "0.csv:400002: there is a value in column 3"));
  for (const char* empty : {"", "\n \n", "x,y\n"})
    EXPECT_TRUE(FailsWith(Read({empty}), "0.csv: there are no rows"));
}

TEST_F(CsvTest, RefusesALineOrAHeaderPastItsLimit) {
  EXPECT_TRUE(FailsWith(Read({"x,y\n1," + std::string(kMaxRowBytes, 'a') + "\n"}),
                        "0.csv:2: the row is over the limit"));
  EXPECT_TRUE(
      FailsWith(Read({"x,y\n" + Times(20, "1,a\n") + "2,\"" + Times(kMaxRowBytes / 3, "1,a\n")}),
                "0.csv:22: the row is over"));
  EXPECT_TRUE(
      FailsWith(Read({Times(kMaxColumns, "1,") + "1\n"}), "20001 columns; the limit is 20000"));
}

TEST_F(CsvTest, SkipsBadRowsOnRequestAndCountsThem) {
  spec_.skip_bad_rows = true;
  EXPECT_EQ(Must(Read({"x,y,z\n1,2,a\n3\n4,5,b\nu,v,c\n6,7,d\n"})),
            (Rows{"x y z", "1 2 'a'", "4 5 'b'", "6 7 'd'"}));
  EXPECT_THAT(notices_, HasSubstr("skipped 2 bad rows, such as "));
}

TEST_F(CsvTest, MatchesTheColumnsOfSeveralFilesByName) {
  EXPECT_EQ(Must(Read({"x,y\n1,a\n", "y,x\n", "y;x\nb;2,5\n", "{\"y\": \"c\", \"x\": 3}"})),
            (Rows{"x y", "1 'a'", "2.5 'b'", "3 'c'"}));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n", "x,z\n2,b\n"}), "1.csv: there is no column \"y\""));
  EXPECT_TRUE(FailsWith(Read({"x,y\n1,a\n", "x,y,z\n2,b,3\n"}), "1.csv: there is a column \"z\""));
}

TEST_F(CsvTest, KeepsEveryRowAndCountsEveryLineAcrossReads) {
  std::mt19937 random(3);
  std::string text = "n,note\r\n";
  Rows expected = {"n note"};
  while (text.size() < 3'500'000) {
    const std::string note =
        std::string(1 + random() % 40, 'a') + (random() % 5 == 0 ? ",\r\nb" : "");
    absl::StrAppend(&text, expected.size(), random() % 2 == 0 ? ", \"" : ",\"", note, "\"\r\n",
                    random() % 9 == 0 ? "\r\n" : "");
    expected.push_back(absl::StrCat(expected.size(), " '", note, "'"));
  }
  EXPECT_TRUE(Must(Read({text})) == expected);
  const std::string place = absl::StrCat("0.csv:", std::ranges::count(text, '\n') + 1, ": ");
  EXPECT_TRUE(FailsWith(Read({text + "word,a\r\n"}), place + "column \"n\" holds numbers"));
  EXPECT_TRUE(FailsWith(Read({text + "1\r\n"}), place + "this row has 1 field"));
}

}  // namespace
}  // namespace muster
