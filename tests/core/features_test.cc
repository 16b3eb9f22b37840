#include "core/features.h"

#include <cmath>
#include <vector>

#include "tests/expect.h"

namespace muster {
namespace {

class FeatureEncoderTest : public testing::Test {
 protected:
  absl::StatusOr<EncodedRows> Encode(const std::vector<uint64_t>& ids) const {
    const std::vector<std::string> columns = {"label", "colour", "size", "soil"};
    MUSTER_ASSIGN_OR_RETURN(const FeatureEncoder encoder, FeatureEncoder::Create(schema_, columns));
    EncodedRows rows;
    MUSTER_RETURN_IF_ERROR(encoder.Encode(block_, ids, rows));
    return rows;
  }

  Schema schema_ = {
      .features = {{.column = "colour", .is_text = true, .categories = {"blue", "red"}},
                   {.column = "size", .center = 10, .scale = 2, .fill = 12, .flag_missing = true},
                   {.column = "soil", .categories = {"2.5", "100000"}}},
      .target = {.column = "label", .is_text = true, .categories = {"no", "yes"}}};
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
  block_.columns[2] = block_.columns[1];
  EXPECT_TRUE(FailsWith(Encode({100}), "column \"size\" must hold numbers"));
}

TEST(CategoryNameTest, SpellsWholeNumbersPlainly) {
  EXPECT_EQ(CategoryName(100000), "100000");
  EXPECT_EQ(CategoryName(-0.0), "0");
  EXPECT_EQ(CategoryName(0.1), "0.1");
}

}  // namespace
}  // namespace muster
