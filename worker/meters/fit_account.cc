#include "worker/meters/fit_account.h"

#include <algorithm>
#include <utility>

#include "core/base/status.h"

namespace muster {
namespace {

constexpr double kSecondsBetweenComparisons = 0.5;
constexpr double kMostStepsBetweenComparisons = 1024;

}  // namespace

void FitAccount::Begin() {
  if (!account_) account_.emplace();
  waits_.clear();
  stride_ = 1;
  compared_.Lap();
}

void FitAccount::Interrupt() {
  if (!account_) return;
  TimeAccount::Spend(Activity::kRegroup);
  const double exchanged = account_->totals()[Activity::kExchange];
  counters_.broken_exchanges += exchanged - std::exchange(exchanged_, exchanged);
}

void FitAccount::AddStep(int64_t samples, double data_wait) {
  if (!account_) return;
  const double exchanged = account_->totals()[Activity::kExchange];
  waits_.push_back(exchanged - std::exchange(exchanged_, exchanged));
  ++counters_.steps;
  counters_.samples += samples;
  counters_.data_wait = data_wait;
  Publish();
}

void FitAccount::Publish() {
  if (!account_) return;
  counters_.totals = account_->totals();
  const std::scoped_lock lock(mutex_);
  published_ = counters_;
}

absl::Status FitAccount::CompareWaits(Collective& group, bool last) {
  if (group.size() == 1) waits_.clear();
  const size_t steps = waits_.size();
  if (steps == 0 || (steps < stride_ && !last)) return absl::OkStatus();
  TimeAccount::Spend(Activity::kExchange);
  // A row of waits for each member, and then rank 0's time for those steps.
  std::vector<double> all(steps * group.size() + 1);
  std::ranges::copy(waits_, &all[steps * group.rank()]);
  if (group.rank() == 0) all.back() = compared_.Lap();
  MUSTER_RETURN_IF_ERROR(group.Sum(all));
  TimeAccount::Spend(Activity::kOther);

  for (size_t step = 0; step < steps; ++step) {
    double shortest = waits_[step];
    for (size_t at = step; at + 1 < all.size(); at += steps) shortest = std::min(shortest, all[at]);
    counters_.peer_wait += waits_[step] - shortest;
  }
  waits_.clear();
  const double fitting = kSecondsBetweenComparisons * static_cast<double>(steps) / all.back();
  stride_ = static_cast<size_t>(std::clamp(fitting, 1.0, kMostStepsBetweenComparisons));
  const std::scoped_lock lock(mutex_);
  published_.peer_wait = counters_.peer_wait;
  return absl::OkStatus();
}

void FitAccount::Describe(v1::Measured& measured) const {
  const std::scoped_lock lock(mutex_);
  const auto& [totals, steps, samples, data_wait, peer_wait, broken_exchanges, bytes] = published_;
  if (steps == 0) return;
  measured.set_validate_seconds(totals[Activity::kValidation]);
  v1::WorkerAccount& account = *measured.mutable_account();
  account.set_steps(steps);
  account.set_samples(samples);
  if (bytes.exact > 4 * bytes.other) {  // Otherwise they would not explain the exchange's time.
    account.set_gradient_bytes(bytes.exact);
    account.set_low_rank_bytes(bytes.at_low_rank);
  }
  v1::StepSeconds& parts = *account.mutable_parts();
  parts.set_data_wait(data_wait);
  parts.set_batching(std::max(0.0, totals[Activity::kBatching] - data_wait));
  parts.set_forward(totals[Activity::kForward]);
  parts.set_backward(totals[Activity::kBackward]);
  parts.set_device(totals[Activity::kDevice]);
  parts.set_all_reduce(std::max(0.0, totals[Activity::kExchange] - peer_wait - broken_exchanges));
  parts.set_peer_wait(peer_wait);
  parts.set_optimizer(totals[Activity::kOptimizer]);
  parts.set_checkpoint(totals[Activity::kCheckpoint]);
  parts.set_regroup(totals[Activity::kRegroup] + broken_exchanges);
  parts.set_reporting(totals[Activity::kReporting]);
  parts.set_source_wait(totals[Activity::kSource]);
  parts.set_other(totals[Activity::kOther]);
}

}  // namespace muster
