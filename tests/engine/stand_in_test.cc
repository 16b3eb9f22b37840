// The stand-in refuses what CUDA would, and so the tests that run on it can fail.

#include "tests/stand_in/stand_in.h"

#include <csignal>
#include <cstdlib>
#include <future>

#include "ATen/ops/ones.h"
#include "engine/device/device_collective.h"
#include "gmock/gmock.h"
#include "tests/engine/groups.h"

namespace muster {
namespace {

template <typename Call>
void ExpectError(const Call& call, const char* text) {
  EXPECT_THAT(call, testing::ThrowsMessage<c10::Error>(testing::HasSubstr(text)));
}

class StandInTest : public testing::Test {
 protected:
  std::shared_ptr<Device> device_ = stand_in::Open({.bytes = 4000});
  at::Tensor ones_ = at::ones({2, 2}, at::Device(device_->name()));
};

TEST_F(StandInTest, TakesNoTensorFromTheHostButAScalarOrAnIndex) {
  const at::Tensor index = at::ones({1}, at::kLong);
  EXPECT_EQ(ones_.add(at::ones({})).index({index}).sum().item<float>(), 4);
  ExpectError([&] { ones_.add(at::ones({2})); }, "same device");
  ExpectError([&] { ones_.mm(at::ones({2, 2})); }, "same device");
  ExpectError([&] { ones_.index_select(0, index); }, "same device");
}

TEST_F(StandInTest, ItsMemoryCannotBeReadByTheHost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto read = [this] {
    std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would leave a report.
    std::exit(static_cast<int>(*ones_.const_data_ptr<float>()));
  };
  EXPECT_EXIT(read(), testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(StandInTest, ACaptureRunsNothingAndFreezesTheHostsValues) {
  int step = 1;
  const Device::Work replay = device_->Capture([&] { ones_.add_(ones_.mul(step)); });
  EXPECT_EQ(ones_.sum().item<float>(), 4);
  step = 100;
  replay();
  replay();
  EXPECT_EQ(ones_.sum().item<float>(), 16);
}

TEST_F(StandInTest, ACaptureCannotReadAValueBack) {
  ExpectError([&] { device_->Capture([&] { ones_.sum().item(); }); }, "capturing");
  ExpectError([&] { device_->Capture([&] { ones_.cpu(); }); }, "capturing");
  ExpectError([&] { device_->Capture([&] { ones_.nonzero(); }); }, "capturing");
  EXPECT_EQ(ones_.sum().item<float>(), 4);
}

TEST_F(StandInTest, RunsOutOfMemoryAndRecovers) {
  at::Tensor large = ones_.repeat({150, 1});
  EXPECT_THROW(large.clone(), c10::OutOfMemoryError);
  large.reset();
  EXPECT_EQ(device_->FreeBytes(), 4000 - 16);
  Must(device_->CheckHealth());
}

TEST_F(StandInTest, AnIndexOutOfRangeLeavesItUnusable) {
  ExpectError([&] { ones_.index_select(0, ones_[0].mul(2).to(at::kLong)); }, "device-side assert");
  ExpectError([&] { ones_.sum(); }, "device-side assert");
  EXPECT_TRUE(absl::IsInvalidArgument(device_->CheckHealth()));
}

TEST(DeviceCollectiveTest, AConnectThatFailsDoesNotWaitForItsAbort) {
  struct Stuck : c10d::Backend {
    explicit Stuck(std::shared_future<void> until) : Backend(0, 2), released(std::move(until)) {}
    void abort() override { released.wait(); }
    std::shared_future<void> released;
  };
  std::promise<void> release;
  const auto make = [released = release.get_future().share()](const Store& /*store*/) {
    return C10dBackend(c10::make_intrusive<Stuck>(released));
  };
  const GlooOptions options{0, 2, "127.0.0.1", std::make_shared<MemoryRendezvous>()};
  EXPECT_TRUE(FailsWith(JoinOnDevice(std::make_unique<SoloCollective>(), options, at::kCPU, make),
                        "could not connect"));
  release.set_value();
}

}  // namespace
}  // namespace muster
