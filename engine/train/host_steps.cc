#include "engine/train/host_steps.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/api/time_account.h"

namespace muster {
namespace {

class HostSteps : public StepQueue {
 public:
  HostSteps(Engine& engine, Samples& samples, std::unique_ptr<GradientSum> sum)
      : engine_(engine), samples_(samples), sum_(std::move(sum)) {}

  absl::Status Begin(Collective& group, int64_t updates) override {
    group_ = &group;
    updates_ = updates;
    return engine_.ClearGradients();
  }

  int depth() const override { return 1; }

  absl::Status Push(const StepRequest& request) override {
    MUSTER_RETURN_IF_ERROR(samples_.Gather(request.indexes, batch_));
    if (!batch_.longest.empty()) MUSTER_RETURN_IF_ERROR(AgreeOnPadding());
    MUSTER_ASSIGN_OR_RETURN(
        const Tally tally,
        sum_->Compute(batch_, request.positions, request.pass, *group_, request.exponent));
    TimeAccount::Spend(Activity::kOptimizer);
    outcome_ = {tally, std::isfinite(tally.loss), batch_.rows()};
    // A total weight of zero means that every sample was masked.
    if (!outcome_.finite || !(tally.weight > 0)) return engine_.ClearGradients();
    MUSTER_ASSIGN_OR_RETURN(outcome_.finite, engine_.Apply({updates_ + 1, request.rates.front().lr,
                                                            tally.weight, request.rates}));
    updates_ += outcome_.finite ? 1 : 0;
    return absl::OkStatus();
  }

  absl::StatusOr<StepOutcome> Pop() override { return outcome_; }

 private:
  // Lists are padded to the longest of the whole batch, so that no sample depends on the members.
  absl::Status AgreeOnPadding() {
    batch_.MeasureLists();
    if (group_->size() == 1) return absl::OkStatus();
    std::vector<int64_t>& longest = batch_.longest;
    std::vector<int64_t> all(longest.size() * group_->size());
    std::ranges::copy(longest, &all[longest.size() * group_->rank()]);
    TimeAccount::Spend(Activity::kExchange);
    MUSTER_RETURN_IF_ERROR(group_->Sum(std::span(all)));
    TimeAccount::Spend(Activity::kBatching);
    for (size_t i = 0; i < all.size(); ++i)
      longest[i % longest.size()] = std::max(longest[i % longest.size()], all[i]);
    return absl::OkStatus();
  }

  Engine& engine_;
  Samples& samples_;
  std::unique_ptr<GradientSum> sum_;
  Collective* group_ = nullptr;
  int64_t updates_ = 0;
  Batch batch_;
  StepOutcome outcome_;
};

}  // namespace

std::unique_ptr<StepQueue> MakeHostSteps(Engine& engine, Samples& samples,
                                         std::unique_ptr<GradientSum> sum) {
  return std::make_unique<HostSteps>(engine, samples, std::move(sum));
}

}  // namespace muster
