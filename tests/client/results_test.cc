#include <unistd.h>

#include <filesystem>

#include "client/results/log_file.h"
#include "gmock/gmock.h"
#include "report/curve.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

class LogFileTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder_); }

  std::string Written() const { return ReadFile(folder_ / "log").value_or("nothing"); }

  fs::path folder_ = absl::StrCat(testing::TempDir(), "log-file-test-", getpid());
  StorageMeter meter_;
  LogFile file_{folder_ / "log"};
};

TEST_F(LogFileTest, WritesABatchAtOnceAndOnlyWhenFlushed) {
  file_.Append("a\n");
  file_.Append("b\n");
  EXPECT_EQ(Written(), "nothing");
  ASSERT_TRUE(file_.Flush(meter_).ok());
  EXPECT_EQ(Written(), "a\nb\n");
  EXPECT_EQ(meter_.use().writes(), 1);
}

TEST_F(LogFileTest, KeepsWhatItCouldNotWrite) {
  fs::create_directories(folder_ / "log");
  file_.Append("a\n");
  EXPECT_FALSE(file_.Flush(meter_).ok());
  EXPECT_TRUE(file_.behind());
  fs::remove(folder_ / "log");
  file_.Append("b\n");
  ASSERT_TRUE(file_.Flush(meter_).ok());
  EXPECT_EQ(Written(), "a\nb\n");
}

TEST_F(LogFileTest, TakesBackWhatIsWrittenAndWhatWaits) {
  file_.Append("a\nb\n");
  ASSERT_TRUE(file_.Flush(meter_).ok());
  file_.Append("c\n");
  file_.CutTo(2);
  file_.Append("d\ne\n");
  file_.CutTo(4);
  ASSERT_TRUE(file_.Flush(meter_).ok());
  EXPECT_EQ(Written(), "a\nd\n");
}

TEST_F(LogFileTest, PutsBackAFileThatHasVanished) {
  file_.Append("a\nb\n");
  ASSERT_TRUE(file_.Flush(meter_).ok());
  EXPECT_FALSE(file_.behind());
  fs::remove_all(folder_);
  EXPECT_TRUE(file_.behind());
  file_.CutTo(2);
  file_.Append("c\n");
  ASSERT_TRUE(file_.Flush(meter_).ok());
  EXPECT_EQ(Written(), "a\nc\n");
}

TEST(CurveTest, ALongCurveHasFewPointsWhichAreMeans) {
  Curve curve;
  for (int x = 1; x <= 100'000; ++x) curve.Add(x, x % 2 == 0 ? 3 : 1);
  EXPECT_THAT(curve.points().size(), testing::AllOf(testing::Ge(500), testing::Le(1000)));
  for (const Curve::Point& point : curve.points()) EXPECT_NEAR(point.y, 2, 1e-9);
  EXPECT_EQ(curve.points().back().x, 100'000);
}

}  // namespace
}  // namespace muster
