#include <future>
#include <numeric>

#include "core/wire/digest.h"
#include "core/wire/files.h"
#include "tests/expect.h"
#include "worker/link/block_cache.h"
#include "worker/link/outbox.h"

namespace muster {
namespace {

// Stands in for a coordinator that answers only once it is released.
class OutboxTest : public testing::Test {
 protected:
  absl::Status Send(const v1::ReportRequest& report) {
    if (!std::exchange(was_called_, true)) called_.set_value();
    released_.wait();
    for (const v1::EpochRecord& record : report.epochs())
      received_.push_back(record.stats().epoch());
    if (report.has_result()) received_.push_back(-1);
    return answer_;
  }

  // Leaves the sender stuck on epoch 1, and the outbox full.
  void Fill() {
    Must(outbox_.Post({.epoch = 1}));
    called_.get_future().wait();
    for (int epoch = 2; epoch <= 5001; ++epoch) Must(outbox_.Post({.epoch = epoch}));
  }

  bool was_called_ = false;
  std::promise<void> called_;
  std::promise<void> release_;
  std::future<void> released_ = release_.get_future();
  std::vector<int64_t> received_;
  absl::Status answer_;
  std::stop_source stop_;
  Outbox outbox_{[this](const v1::ReportRequest& report) { return Send(report); },
                 stop_.get_token(), 5000};
};

TEST_F(OutboxTest, ASlowCoordinatorHoldsUpNoEpochAndLosesNone) {
  Fill();
  release_.set_value();
  Must(outbox_.Post({.epoch = 5002}));
  v1::ReportRequest last;
  last.mutable_result();
  Must(outbox_.Close(last));
  std::vector<int64_t> expected(5002);
  std::iota(expected.begin(), expected.end(), 1);
  expected.push_back(-1);
  EXPECT_EQ(received_, expected);
}

TEST_F(OutboxTest, AFullOutboxWaitsUntilStopped) {
  Fill();
  stop_.request_stop();
  EXPECT_TRUE(absl::IsCancelled(outbox_.Post({.epoch = 5002})));
  release_.set_value();
}

TEST_F(OutboxTest, ARefusalReachesTheTrainer) {
  answer_ = absl::AbortedError("the group is over");
  Fill();
  release_.set_value();
  EXPECT_TRUE(FailsWith(outbox_.Post({.epoch = 5002}), "the group is over"));
}

class BlockCacheTest : public testing::Test {
 protected:
  // Returns whether the blob had to be fetched.
  bool Misses(const std::string& bytes) {
    bool fetched = false;
    const auto fetch = [&](const std::string& /*digest*/) {
      fetched = true;
      return bytes;
    };
    EXPECT_EQ(Must(cache_.Get(Digest(bytes), fetch)), bytes);
    return fetched;
  }

  std::filesystem::path PathOf(const std::string& bytes) const {
    return folder_.path() / "muster-blocks" / Digest(bytes);
  }

  TemporaryFolder folder_;
  BlockCache cache_ = Must(BlockCache::Open(folder_.path(), 10));
};

TEST_F(BlockCacheTest, DropsTheLeastRecentlyUsedBeyondItsSize) {
  EXPECT_TRUE(Misses("aaaa") && Misses("bbbb"));
  const auto now = std::filesystem::file_time_type::clock::now();
  std::filesystem::last_write_time(PathOf("aaaa"), now - std::chrono::hours(2));
  std::filesystem::last_write_time(PathOf("bbbb"), now - std::chrono::hours(1));
  EXPECT_FALSE(Misses("aaaa"));
  EXPECT_TRUE(Misses("cccc") && Misses("larger than the cache"));
  EXPECT_FALSE(Misses("aaaa") || Misses("cccc"));
  EXPECT_TRUE(Misses("bbbb"));
}

TEST_F(BlockCacheTest, FetchesADamagedBlockAgain) {
  EXPECT_TRUE(Misses("aaaa"));
  Must(WriteFile(PathOf("aaaa"), "aaab"));
  EXPECT_TRUE(Misses("aaaa"));
  EXPECT_FALSE(Misses("aaaa"));
}

}  // namespace
}  // namespace muster
