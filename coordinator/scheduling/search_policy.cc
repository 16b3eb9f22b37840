#include "coordinator/scheduling/search_policy.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include <absl/strings/str_cat.h>

#include "coordinator/plan/auto_space.h"
#include "core/base/limits.h"
#include "core/wire/search.h"

namespace muster {
namespace {

// How long a search that is ending waits for a trial to stop, if it has a model without that.
constexpr double kStragglerSeconds = 5;
constexpr size_t kHopelessTrials = 10;
// Trials that wait to be settled behind a slow one make each call dearer, so they are limited.
constexpr int64_t kMostUnsettled = 256;

int64_t MostTrials(const ActiveJob& job) {
  return job.job().search().has_trials() ? job.job().search().trials() : kMaxTrials;
}

}  // namespace

double DeadlineOf(const ActiveJob& job) {
  if (!job.job().search().has_seconds()) return HUGE_VAL;
  const std::vector<v1::Trial> candidates = job.search->trials.Candidates();
  // The first trial of `auto` is short, and is always let end.
  if (AutoSetsLengths(*job.plan) && !job.search->trials.HasEnded(1)) return HUGE_VAL;
  const double budget = job.job().search().seconds();
  // The share is for the importances, and the constant for calls and for starting up.
  double reserve = 0.01 * budget + 0.2;
  for (const v1::Trial& trial : candidates) reserve += trial.closing_seconds();
  return budget - std::min(reserve, budget / 2);
}

std::optional<int64_t> NextTrialOf(const ActiveJob& job) {
  const ActiveSearch& search = *job.search;
  std::set<int64_t> begun;
  for (const auto& [slot, work] : search.running) begun.insert(work.order.trial().trial());
  int64_t number = search.trials.settled() + 1;
  while (begun.contains(number) || search.trials.HasEnded(number)) ++number;
  const int64_t furthest = search.trials.settled() + kMostUnsettled + 8 * std::ssize(begun);
  return number <= std::min(furthest, MostTrials(job)) ? std::optional(number) : std::nullopt;
}

std::optional<double> SecondsForTrial(const ActiveJob& job, int64_t number) {
  if (!IsAuto(job.plan->spec()) || !job.job().search().has_seconds()) return std::nullopt;
  const double budget = job.job().search().seconds();
  // A quick first trial gives a model early, and shows the machine's speed.
  if (number == 1) return std::clamp(budget / 30, 0.2, 10.0);
  const ActiveSearch& search = *job.search;
  int slots = 0;
  for (const v1::StoredSeat& seat : job.stored.seats())
    slots +=
        job.resources().has_threads() ? job.resources().threads() : seat.registration().threads();
  // The guesses take a third of one core's time. More cores make trials both more and longer.
  const double usual = budget * std::min(0.3, std::sqrt(slots) / (number <= kAutoGuesses ? 15 : 9));
  // A trial may take longer than it is meant to, and one that is cut short is of little use.
  const double left = 0.93 * (std::min(search.deadline, 0.98 * budget) - search.elapsed());
  if (left < usual / 8) return 0;
  // The last two trials share what is left, so that neither is too short.
  return left < 1.4 * usual ? left : std::min(usual, left / 2);
}

bool IsReadyToConclude(const ActiveJob& job) {
  const ActiveSearch& search = *job.search;
  if (search.concluding()) return false;
  if (search.trials.settled() >= MostTrials(job)) return true;
  if (!search.closed) return false;
  return search.running.empty() ||
         (search.closed->Seconds() > kStragglerSeconds && !search.trials.Candidates().empty());
}

std::string WhyHopeless(const ActiveSearch& search) {
  const auto failed = [](const v1::Trial& trial) {
    return trial.state() == v1::TRIAL_STATE_FAILED;
  };
  if (search.history.size() < kHopelessTrials || !std::ranges::all_of(search.history, failed))
    return "";
  return absl::StrCat("the first ", kHopelessTrials,
                      " trials all failed. Of the first: ", search.history.front().error());
}

std::string WhyNoModel(const ActiveSearch& search) {
  std::vector<v1::Trial> trials = search.trials.Unsettled();
  if (!search.history.empty()) trials = {search.history.front()};
  if (trials.empty() || !trials.front().has_error())
    return "its time ran out before any trial had begun. Raise search.time.";
  return absl::StrCat("no trial gave a model. Of the first: ", trials.front().error());
}

}  // namespace muster
