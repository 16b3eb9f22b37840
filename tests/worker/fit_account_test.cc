#include "worker/meters/fit_account.h"

#include <chrono>
#include <thread>

#include "core/wire/accounts.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

constexpr double kWait = 0.02;

// Rank 0 of two. The other member says that it waited `peer_waited` in its one step.
class Pair : public SoloCollective {
 public:
  explicit Pair(double peer_waited) : peer_waited_(peer_waited) {}

  int size() const override { return 2; }
  using SoloCollective::Sum;
  absl::Status Sum(std::span<double> values) override {
    values[1] += peer_waited_;
    return absl::OkStatus();
  }

 private:
  double peer_waited_;
};

void Spend(Activity activity) {
  TimeAccount::Spend(activity);
  std::this_thread::sleep_for(std::chrono::duration<double>(kWait));
}

v1::StepSeconds PartsAfterStep(FitAccount& account, double peer_waited, double data_wait = 0) {
  TimeAccount::Spend(Activity::kOther);
  account.AddStep(1, data_wait);
  Pair group(peer_waited);
  EXPECT_TRUE(account.CompareWaits(group, /*last=*/true).ok());
  v1::Measured measured;
  account.Describe(measured);
  return measured.account().parts();
}

TEST(FitAccountTest, OnlyTheShortestWaitOfAStepIsItsAllReduce) {
  FitAccount account;
  account.Begin();
  Spend(Activity::kExchange);
  const v1::StepSeconds parts = PartsAfterStep(account, 0.001);
  EXPECT_NEAR(parts.all_reduce(), 0.001, 1e-9);
  EXPECT_GE(parts.peer_wait(), kWait - 0.001);
}

TEST(FitAccountTest, TheSlowestMemberWaitsForNobody) {
  FitAccount account;
  account.Begin();
  Spend(Activity::kExchange);
  const v1::StepSeconds parts = PartsAfterStep(account, 1000);
  EXPECT_GE(parts.all_reduce(), kWait);
  EXPECT_EQ(parts.peer_wait(), 0);
}

TEST(FitAccountTest, AnExchangeThatBrokeCountsAsRegrouping) {
  FitAccount account;
  account.Begin();
  Spend(Activity::kExchange);
  account.Interrupt();
  account.Begin();
  const v1::StepSeconds parts = PartsAfterStep(account, 0);
  EXPECT_GE(parts.regroup(), kWait);
  EXPECT_EQ(parts.all_reduce() + parts.peer_wait(), 0);
}

TEST(FitAccountTest, ThePartsHaveAllTheTimeButValidationOnce) {
  const Stopwatch whole;
  FitAccount account;
  account.Begin();
  for (const Activity activity : {Activity::kBatching, Activity::kValidation, Activity::kForward}) {
    Spend(activity);
  }
  const v1::StepSeconds parts = PartsAfterStep(account, 0, /*data_wait=*/kWait / 2);
  EXPECT_EQ(parts.data_wait(), kWait / 2);
  EXPECT_GE(SumOfParts(parts), 2 * kWait);
  EXPECT_LE(SumOfParts(parts), whole.Seconds() - kWait);
}

}  // namespace
}  // namespace muster
