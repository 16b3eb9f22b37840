// What cells mean.

#include "tests/client/source_fixture.h"

namespace muster {
namespace {

using testing::HasSubstr;
using ValuesTest = SourceFixture;

TEST_F(ValuesTest, ReadsMissingValues) {
  EXPECT_EQ(Must(Read({"x,y,z\n1,a,0\nNA,?,0\n,,0\nNaN,b,0\n-,None,0\n"})),
            (Rows{"x y z", "1 'a' 0", "- - 0", "- - 0", "- 'b' 0", "- 'None' 0"}));
  spec_.missing = {{"-999", "gap"}};
  EXPECT_EQ(Must(Read({"x,y\n1,NA\n-999.0,gap\nNA,EU\n"})),
            (Rows{"x y", "1 'NA'", "- -", "- 'EU'"}));
}

TEST_F(ValuesTest, AStrayWordIsAnErrorAtItsLineAndNotACategory) {
  const std::string text = "temp,note\n1,\"two\nlines\"\n\n2,b\n?0.2,c\n";
  EXPECT_TRUE(
      FailsWith(Read({text}), "0.csv:6: column \"temp\" holds numbers, but this row has \"?0.2\""));
  spec_.text = {"temp"};
  EXPECT_EQ(Must(Read({text})).back(), "'?0.2' 'c'");
  spec_.text.clear();
  hint_ = ColumnHint::kLabels;
  EXPECT_EQ(Must(Read({text})).back(), "'?0.2' 'c'");
}

TEST_F(ValuesTest, LabelsThatDifferOnlyAsTextStayApart) {
  for (const ColumnHint hint : {ColumnHint::kLabels, ColumnHint::kClasses}) {
    hint_ = hint;
    EXPECT_EQ(Must(Read({"v,n\n1.1,01\n1.10,02\n"})),
              hint == ColumnHint::kClasses ? (Rows{"v n", "'1.1' '01'", "'1.10' '02'"})
                                           : (Rows{"v n", "'1.1' 1", "'1.10' 2"}));
    EXPECT_EQ(Must(Read({"v,n\n10,0\n20,0.5\n"})), (Rows{"v n", "10 0", "20 0.5"}));
    EXPECT_EQ(Must(Read({"v,n\n9007199254740993,1\n"})).back(), "'9007199254740993' 1");
  }
}

TEST_F(ValuesTest, AMillionIntegersOrGapsMayBeFollowedByDecimalsOrText) {
  const Rows rows = Must(Read({"x;y\n" + Times(1'000'000, "7;\n") + "0,25;late\n"}));
  EXPECT_EQ(rows.size(), 1'000'002);
  EXPECT_EQ(rows.back(), "0.25 'late'");
}

TEST_F(ValuesTest, ReadsThousandsMarksWithEitherDecimalMark) {
  for (const char* number : {"1,234,567.5", "1.234.567,5", "1 234 567,5", "1'234'567.5",
                             "1\u202F234\u202F567,5", "12,34,567.5"}) {
    EXPECT_EQ(Must(Read({absl::StrCat("x;y\n", number, ";a\n")})).back(), "1234567.5 'a'")
        << number;
  }
}

TEST_F(ValuesTest, AMarkThatCouldBeEitherIsSettledByOtherValuesOrByTheUser) {
  EXPECT_EQ(Must(Read({"x;y\n1.234;0,5\n"})).back(), "1234 0.5");
  EXPECT_EQ(Must(Read({"x;y\n1.234;0.5\n"})).back(), "1.234 0.5");
  EXPECT_EQ(Must(Read({"x,y\n\"1,234\",1\n"})).back(), "1234 1");
  EXPECT_THAT(notices_, HasSubstr("set decimal"));
  EXPECT_TRUE(
      FailsWith(Read({"x;y\n1,234;1\n"}),
                "0.csv:2: in column \"x\", \"1,234\" may have a decimal mark or a thousands"));
  EXPECT_TRUE(
      FailsWith(Read({"x;y\n0.5;1\n0.25;1\n1,5;1\n"}), "0.csv:4: column \"x\" holds numbers"));
  spec_.decimal = ',';
  EXPECT_EQ(Must(Read({"x;y\n1,234;1\n"})).back(), "1.234 1");
}

TEST_F(ValuesTest, ADecimalCommaSpreadsNeitherToOtherDialectsNorFromOneStrayValue) {
  EXPECT_EQ(Must(Read({"x;y\n1,5;1\n", "x,y\n2.125,1\n"})).back(), "2.125 1");
  EXPECT_EQ(Must(Read({"x;y\n1,5;1\n", "x;y\n2.125;1\n"})).back(), "2125 1");
  EXPECT_TRUE(FailsWith(Read({"x,y\n3.141,\"1,5\"\n"}), "\"3.141\" may have"));
  EXPECT_TRUE(FailsWith(Read({"x,y\n" + Times(100, "\"1,000\",0.5\n") + "\"12,50\",1.5\n"}),
                        "\"1,000\" may have"));
}

TEST_F(ValuesTest, ASparseColumnsFirstValueDoesNotMakeLaterNumbersCategories) {
  const std::string gaps = Times(400'000, ",1\n");
  EXPECT_EQ(Must(Read({"x,y\n-,1\n" + gaps + "5,1\n"})).back(), "5 1");
  EXPECT_TRUE(FailsWith(Read({"x,y\noops,1\n" + gaps + "5,1\n"}),
                        "holds numbers, but before them it has \"oops\""));
}

TEST_F(ValuesTest, LabelsThatWouldMergeLateInASourceAreRefused) {
  hint_ = ColumnHint::kClasses;
  EXPECT_EQ(Must(Read({"v,n\n1,1\n", "v,n\n1.0,1\n"})).back(), "1 1");
  for (const char* late : {"v,n\n1.10,1\n", "v,n\n9007199254740993,1\n"}) {
    EXPECT_TRUE(FailsWith(Read({"v,n\n1.1,1\n", late}), "could not be told from another label"));
  }
}

TEST_F(ValuesTest, BooleansHaveOneSpelling) {
  EXPECT_EQ(Must(Read({"b,n\nTrue,1\nFALSE,1\n"})), (Rows{"b n", "'true' 1", "'false' 1"}));
}

TEST_F(ValuesTest, ReadsTheUsualSpellingsOfADate) {
  for (const char* date : {"2024-03-25", "2024/3/25", "25.03.2024", "3/25/2024", "25/03/2024",
                           "25 Mar 2024", "March 25, 2024", "25-Mar-24", "2024-03-25T00:00:00Z",
                           "2024-03-25 02:00+02", "3/25/2024 12:00 AM"}) {
    EXPECT_EQ(Must(Read({absl::StrCat("t;y\n", date, ";1\n")})).back(), "2024-03-25 1") << date;
  }
  EXPECT_TRUE(FailsWith(Read({"t,y\n2024-02-28,1\n2024-02-29,1\n2024-02-30,1\n"}),
                        "0.csv:4: column \"t\" holds dates"));
}

TEST_F(ValuesTest, DayOrMonthFirstIsSettledByOtherDatesOrByTheUser) {
  EXPECT_EQ(Must(Read({"t,y\n01/02/2024,1\n13/02/2024,1\n"})).at(1), "2024-02-01 1");
  EXPECT_EQ(Must(Read({"t,u\n01/02/2024,02/13/2024\n"})).at(1), "2024-01-02 2024-02-13");
  EXPECT_TRUE(FailsWith(Read({"t,y\n01/02/2024,1\n"}),
                        "\"01/02/2024\" may have the day or the month first, and no date near it "
                        "tells. Set date_format"));
  spec_.date_format = "%m/%d/%Y";
  EXPECT_EQ(Must(Read({"t,y\n01/02/2024 10:30,1\n"})).back(), "2024-01-02T10:30:00Z 1");
  spec_.date_format = "%Y%m%d";
  EXPECT_EQ(Must(Read({"t,y\n20240102,123456\n"})).back(), "2024-01-02 123456");
}

TEST_F(ValuesTest, ReadsListsOfOneLength) {
  EXPECT_EQ(Must(Read({"v,y\n\"[1, 2.5]\",1\n[3. nan],1\n\"{5,6}\",1\n,1\n"})),
            (Rows{"v y", "[1 2.5] 1", "[3 -] 1", "[5 6] 1", "[- -] 1"}));
  EXPECT_TRUE(FailsWith(Read({"v,y\n[1 2],1\n[1 2 3],1\n"}),
                        "0.csv:3: column \"v\" holds lists of 2 numbers"));
}

TEST_F(ValuesTest, SaysWhenNumbersMayBeCodes) {
  EXPECT_EQ(Must(Read({"zip,y\n02134,1\n"})).back(), "2134 1");
  EXPECT_THAT(notices_, HasSubstr("\"02134\" begins with a zero"));
}

TEST_F(ValuesTest, ReadsJsonLinesWithNestingGapsAndPythonsNan) {
  EXPECT_EQ(Must(Read({R"({"a": {"b": 1.5}, "v": [[1], [2]], "t": "NaN!", "ok": true}

{"t": null, "ok": false, "a": {"b": NaN}})"})),
            (Rows{"a.b v t ok", "1.5 [1 2] 'NaN!' 'true'", "- [- -] - 'false'"}));
  EXPECT_TRUE(FailsWith(Read({"{\"a\": 1}\n{\"a\": 2"}),
                        "0.csv:2: this line is not one whole JSON object"));
  EXPECT_TRUE(FailsWith(Read({Times(600'000, "{\"a\":1}\n") + "{\"b\":1}"}),
                        "0.csv:600001: there is a key \"b\""));
  EXPECT_TRUE(FailsWith(Read({"[{\"a\": 1}]"}), "one JSON array"));
}

}  // namespace
}  // namespace muster
