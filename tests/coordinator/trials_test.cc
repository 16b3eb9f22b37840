#include "coordinator/jobs/trials.h"

#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "core/base/hash.h"

namespace muster {
namespace {

v1::SearchSpec SearchFor(const char* mode, bool ensemble = false) {
  v1::SearchSpec search;
  search.set_mode(mode);
  search.set_prune(true);
  search.set_ensemble(ensemble);
  return search;
}

// Does what a worker does with an order. A trial's scores depend only on its number.
v1::Trial Obey(const v1::TrialOrder& order, double sign) {
  v1::Trial trial;
  trial.set_trial(order.trial());
  trial.set_folds(1);
  for (int rung = 0; rung < 3; ++rung) {
    const double badness = UnitInterval(Draw(order.trial(), rung));
    trial.set_score(sign * badness);
    if (rung == 2) break;
    trial.add_rungs(trial.score());
    if (rung >= order.bars_size() || badness <= order.bars(rung)) continue;
    trial.set_state(v1::TRIAL_STATE_PRUNED);
    return trial;
  }
  trial.set_state(v1::TRIAL_STATE_COMPLETE);
  if (sign * trial.score() <= order.keep_bar()) trial.set_outcome(std::to_string(order.trial()));
  return trial;
}

// Runs 1,000 trials on `slots` slots, which end in a random order. Returns all that was decided.
std::vector<std::string> Standings(const v1::SearchSpec& search, size_t slots, int& stopped) {
  Trials trials(search);
  std::mt19937 random(slots);
  std::vector<v1::TrialOrder> running;
  std::vector<std::string> standings;
  for (int64_t next = 1; trials.settled() < 1000;) {
    while (running.size() < slots && next <= 1000) {
      running.emplace_back().set_trial(next++);
      trials.SetBars(running.back());
    }
    std::swap(running[random() % running.size()], running.back());
    const v1::Trial ended = Obey(running.back(), search.mode() == "max" ? -1 : 1);
    running.pop_back();
    stopped += ended.state() == v1::TRIAL_STATE_PRUNED ? 1 : 0;
    for (const v1::Trial& trial : trials.Add(ended)) standings.push_back(trial.SerializeAsString());
  }
  for (const v1::Trial& trial : trials.Candidates()) standings.push_back(trial.outcome());
  return standings;
}

v1::Trial Ended(int64_t number, v1::TrialState state, double score, int folds = 1) {
  v1::Trial trial;
  trial.set_trial(number);
  trial.set_state(state);
  trial.set_score(score);
  trial.set_folds(folds);
  trial.set_outcome(std::to_string(number));
  return trial;
}

std::vector<int64_t> NumbersOf(const std::vector<v1::Trial>& trials) {
  std::vector<int64_t> numbers;
  numbers.reserve(trials.size());
  for (const v1::Trial& trial : trials) numbers.push_back(trial.trial());
  return numbers;
}

TEST(TrialsTest, TheStandingsDoNotDependOnTheOrderInWhichTrialsEnd) {
  for (const v1::SearchSpec& search : {SearchFor("min"), SearchFor("max", /*ensemble=*/true)}) {
    int stopped_alone = 0;
    const std::vector<std::string> alone = Standings(search, 1, stopped_alone);
    EXPECT_GT(stopped_alone, 600);
    for (const size_t slots : {2, 3, 8, 64}) {
      int stopped = 0;
      EXPECT_EQ(Standings(search, slots, stopped), alone) << slots;
      EXPECT_GT(stopped, slots > 8 ? 100 : 500) << slots;
    }
  }
}

TEST(TrialsTest, ATrialThatWasCutMayGiveTheModelButIsNotSettled) {
  Trials trials(SearchFor("min"));
  trials.Add(Ended(1, v1::TRIAL_STATE_COMPLETE, 0.5));
  EXPECT_TRUE(trials.Add(Ended(3, v1::TRIAL_STATE_COMPLETE, 0.4)).empty());
  EXPECT_TRUE(trials.Add(Ended(2, v1::TRIAL_STATE_CUT, 0.3)).empty());
  EXPECT_EQ(trials.settled(), 1);
  EXPECT_THAT(NumbersOf(trials.kept()), testing::ElementsAre(1));
  EXPECT_THAT(NumbersOf(trials.Candidates()), testing::ElementsAre(2));
  EXPECT_THAT(NumbersOf(trials.Unsettled()), testing::ElementsAre(2, 3));
}

TEST(TrialsTest, EachTypeOfModelHasHalfOfAnEnsemblesPlaces) {
  Trials trials(SearchFor("min", /*ensemble=*/true));
  v1::TrialOrder order;
  for (int number = 1; number <= 20; ++number) {
    v1::Trial trial = Ended(number, v1::TRIAL_STATE_COMPLETE, number);
    trial.mutable_settings()->set_json(number == 20 ? R"({"model.type": "deepar"})"
                                                    : R"({"model.type": "direct"})");
    *order.mutable_settings() = trial.settings();
    trials.SetBars(order);
    EXPECT_EQ(order.keep_bar(), number <= 8 || number == 20 ? HUGE_VAL : 8);
    trials.Add(trial);
  }
  EXPECT_THAT(NumbersOf(trials.Candidates()), testing::ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 20));
}

TEST(TrialsTest, ATrialThatLacksAFoldIsNoRivalOfOneThatHasThemAll) {
  Trials trials(SearchFor("min", /*ensemble=*/true));
  trials.Add(Ended(2, v1::TRIAL_STATE_CUT, 0.1, /*folds=*/2));
  EXPECT_THAT(NumbersOf(trials.Candidates()), testing::ElementsAre(2));
  trials.Add(Ended(1, v1::TRIAL_STATE_COMPLETE, 0.5, /*folds=*/5));
  EXPECT_THAT(NumbersOf(trials.Candidates()), testing::ElementsAre(1));
}

}  // namespace
}  // namespace muster
