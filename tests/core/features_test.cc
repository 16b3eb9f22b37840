#include "core/data/features.h"

#include <cmath>
#include <vector>

#include "core/data/packing.h"
#include "tests/expect.h"

namespace muster {
namespace {

class FeatureEncoderTest : public testing::Test {
 protected:
  absl::StatusOr<EncodedRows> Encode(const std::vector<uint64_t>& ids) const {
    MUSTER_ASSIGN_OR_RETURN(const FeatureEncoder encoder,
                            FeatureEncoder::Create(schema_, supervision_, columns_));
    EncodedRows rows;
    MUSTER_RETURN_IF_ERROR(encoder.Encode(block_, ids, rows));
    return rows;
  }

  std::vector<Column> columns_ = {{"label", ColumnType::kText},
                                  {"colour", ColumnType::kText},
                                  {"size", ColumnType::kNumber},
                                  {"soil", ColumnType::kNumber}};
  Supervision supervision_;
  Schema schema_ = {
      .features = {{.column = "colour", .type = ColumnType::kText, .categories = {"blue", "red"}},
                   {.column = "size", .center = 10, .scale = 2, .fill = 12, .flag_missing = true},
                   {.column = "soil", .categories = {"2.5", "100000"}}},
      .target = {.column = "label", .type = ColumnType::kText, .categories = {"no", "yes"}}};
  Block block_ = {.rows = {100, 103},
                  .columns = {{.codes = {0, 1, 0}, .words = {"yes", "no"}},
                              {.codes = {0, 1, BlockColumn::kMissing}, .words = {"red", "green"}},
                              {.numbers = {14, NAN, 6}},
                              {.numbers = {100000, 2.5, 7}}}};
};

TEST_F(FeatureEncoderTest, ScalesFlagsAndLooksUpByColumnName) {
  const EncodedRows rows = Must(Encode({100, 101, 102}));
  EXPECT_EQ(rows.ids, (std::vector<uint64_t>{100, 101, 102}));
  EXPECT_EQ(rows.numbers, (std::vector<float>{2, 0, 1, 1, -2, 0}));
  EXPECT_EQ(rows.categories, (std::vector<int32_t>{1, 3, -1, 2, -1, -1}));
  EXPECT_EQ(rows.targets, (std::vector<float>{1, 0, 1}));
}

TEST_F(FeatureEncoderTest, ScalesInDoublePrecisionBeforeCuttingToFloat) {
  schema_.features[1].center = 1.7e12;
  block_.columns[2].numbers[0] = 1.7e12 + 1;
  EXPECT_EQ(Must(Encode({100})).numbers[0], 0.5);
}

TEST_F(FeatureEncoderTest, RefusesAValueBeyondFloat32ByRowAndColumn) {
  block_.columns[2].numbers[2] = 1e40;
  EXPECT_TRUE(FailsWith(Encode({100, 102}), "row 103, column \"size\": 1e+40"));
}

TEST_F(FeatureEncoderTest, RefusesAnUnknownOrMissingLabel) {
  block_.columns[0].words[1] = "no.";
  EXPECT_TRUE(FailsWith(Encode({101}), "the label \"no.\""));
  block_.columns[0].codes[0] = BlockColumn::kMissing;
  EXPECT_TRUE(FailsWith(Encode({100}), "row 101, column \"label\": the target is missing"));
}

TEST_F(FeatureEncoderTest, RefusesAColumnOfAnotherType) {
  columns_[2].type = ColumnType::kText;
  EXPECT_TRUE(FailsWith(Encode({100}), "column \"size\" must hold numbers"));
}

TEST_F(FeatureEncoderTest, CountsEmbeddedSlotsApartAndGivesMissingValuesTheLast) {
  schema_.features[0].embedded = true;
  schema_.features[0].flag_missing = true;
  EXPECT_EQ(Must(Encode({100, 101, 102})).categories, (std::vector<int32_t>{1, 1, 0, -1, -1, 2}));
}

TEST_F(FeatureEncoderTest, AColumnThatWasConstantStaysHarmlessWhenItChanges) {
  schema_.features[1].scale = 0;
  EXPECT_EQ(Must(Encode({100})).numbers[0], 0);
}

TEST_F(FeatureEncoderTest, RenamesLabelsOnceAndMultipliesTheWeights) {
  supervision_ = {
      .labels = {{"yes", "no"}, {"no", "yes"}}, .weight = "soil", .class_weights = {1, 10}};
  const EncodedRows rows = Must(Encode({101, 102}));
  EXPECT_EQ(rows.targets, (std::vector<float>{1, 0}));
  EXPECT_EQ(rows.weights, (std::vector<float>{25, 7}));
  block_.columns[3].numbers[1] = -1;
  EXPECT_TRUE(FailsWith(Encode({101}), "row 102, column \"soil\": a weight must be from 0"));
}

TEST(PackingTest, TakesTheNarrowestTypeThatLosesNothing) {
  for (const auto& [number, bytes] : std::vector<std::pair<double, size_t>>{{255, 1},
                                                                            {256, 2},
                                                                            {-32768, 2},
                                                                            {32768, 4},
                                                                            {0.5, 4},
                                                                            {1e-30F, 4},
                                                                            {0.1, 8},
                                                                            {1e-300, 8},
                                                                            {0x1p24 + 1, 8},
                                                                            {0x1p52, 4},
                                                                            {INFINITY, 4}}) {
    const std::vector<double> numbers = {1, number};
    std::vector<double> back;
    EXPECT_EQ(PackNumbers(numbers).size(), 1 + 2 * bytes) << number;
    EXPECT_TRUE(UnpackNumbers(PackNumbers(numbers), 2, back));
    EXPECT_EQ(back, numbers);
  }
}

TEST(CategoryNameTest, SpellsWholeNumbersPlainly) {
  EXPECT_EQ(CategoryName(100000), "100000");
  EXPECT_EQ(CategoryName(-0.0), "0");
  EXPECT_EQ(CategoryName(0.1), "0.1");
}

}  // namespace
}  // namespace muster
