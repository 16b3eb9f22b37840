#include "coordinator/jobs/trials.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/wire/search.h"

namespace muster {
namespace {

// The median of fewer trials than this says too little to prune by.
constexpr int64_t kLeastRivals = 5;
constexpr int kMostEnsembled = 16;

// Finds the `n`th of the trials that have this type, counting from 1.
auto NthOf(const std::string& type, int n, const std::vector<v1::Trial>& trials) {
  return std::ranges::find_if(
      trials, [&](const v1::Trial& trial) { return TypeOf(trial.settings()) == type && --n == 0; });
}

}  // namespace

Trials::Trials(const v1::SearchSpec& search)
    : mode_(search.mode()), prunes_(search.prune()), ensemble_(search.ensemble()) {}

double Trials::Bar(size_t rung, int64_t unknown) const {
  const std::vector<double>& rivals = rungs_[rung];
  const int64_t middle = (std::ssize(rivals) + unknown - 1) / 2;
  const bool judges = prunes_ && std::ssize(rivals) >= kLeastRivals && middle < std::ssize(rivals);
  return judges ? rivals[middle] : HUGE_VAL;
}

void Trials::SetBars(v1::TrialOrder& order) const {
  for (size_t rung = 0; rung < rungs_.size(); ++rung)
    order.add_bars(Bar(rung, order.trial() - 1 - settled_));
  const std::string type = TypeOf(order.settings());
  const auto last = NthOf(type, PlacesFor(type), kept_);
  order.set_keep_bar(last == kept_.end() ? HUGE_VAL : Badness(mode_, last->score()));
}

// An ensemble gains more from a second type of model than from more of the first.
int Trials::PlacesFor(const std::string& type) const {
  if (!ensemble_) return 1;
  return type.empty() ? kMostEnsembled : kMostEnsembled / 2;
}

std::vector<v1::Trial> Trials::Add(v1::Trial trial) {
  std::vector<v1::Trial> settled;
  if (HasEnded(trial.trial())) return settled;
  waiting_[trial.trial()] = std::move(trial);
  while (waiting_.contains(settled_ + 1) && waiting_[settled_ + 1].state() != v1::TRIAL_STATE_CUT) {
    Settle(settled.emplace_back(std::move(waiting_.extract(++settled_).mapped())));
  }
  return settled;
}

void Trials::Settle(v1::Trial& trial) {
  rungs_.resize(std::max<size_t>(rungs_.size(), trial.rungs_size()));
  for (int rung = 0; rung < trial.rungs_size(); ++rung) {
    const double badness = Badness(mode_, trial.rungs(rung));
    const bool behind = badness > Bar(rung, 0);
    std::vector<double>& rivals = rungs_[rung];
    rivals.insert(std::ranges::upper_bound(rivals, badness), badness);
    if (!behind) continue;
    trial.set_state(v1::TRIAL_STATE_PRUNED);
    trial.set_score(trial.rungs(rung));
    trial.mutable_rungs()->Truncate(rung + 1);
    trial.clear_error();
    trial.clear_validation();
    trial.clear_outcome();
  }
  Rank(trial, kept_);
  if (std::ranges::count(kept_, trial.trial(), &v1::Trial::trial) == 0) trial.clear_outcome();
}

// Puts a trial that has an outcome in its place among the `best`.
void Trials::Rank(const v1::Trial& trial, std::vector<v1::Trial>& best) const {
  if (!trial.has_outcome()) return;
  const auto rank = [this](const v1::Trial& each) {
    return std::pair(-each.folds(), Badness(mode_, each.score()));
  };
  best.insert(std::ranges::upper_bound(best, rank(trial), {}, rank), trial);
  const std::string type = TypeOf(trial.settings());
  if (const auto spare = NthOf(type, PlacesFor(type) + 1, best); spare != best.end())
    best.erase(spare);
}

std::vector<v1::Trial> Trials::Unsettled() const {
  std::vector<v1::Trial> trials;
  trials.reserve(waiting_.size());
  for (const auto& [number, trial] : waiting_) trials.emplace_back(trial).set_provisional(true);
  return trials;
}

std::vector<v1::Trial> Trials::Candidates() const {
  std::vector<v1::Trial> best = kept_;
  for (const auto& [number, trial] : waiting_) Rank(trial, best);
  // A trial that was cut short of its last fold has been scored on other rows.
  const int folds = best.empty() ? 0 : best.front().folds();
  std::erase_if(best, [folds](const v1::Trial& trial) { return trial.folds() < folds; });
  return best;
}

}  // namespace muster
