#include "coordinator/plan/space.h"

#include <algorithm>
#include <array>

#include "core/base/hash.h"
#include "core/wire/search.h"
#include "nlohmann/json.hpp"

namespace muster {

Json GuessOf(const Json& ladders, const Json& values) {
  Json guess = Json::object();
  for (auto value = values.begin(); const auto& [key, ladder] : ladders.items())
    guess[key] = *value++;
  return guess;
}

Json StepFrom(const Json& ladders, const Json& from, const Json& guess, uint64_t key) {
  Json moved = Json::object();
  for (uint64_t index = 0; const auto& [name, ladder] : ladders.items()) {
    const auto found = std::ranges::find(ladder, from.value(name, Json()));
    if (found == ladder.end()) {
      moved[name] = guess[name];
      continue;
    }
    constexpr std::array kSteps = {-1, 0, 0, 0, 0, 1};
    const int64_t place = (found - ladder.begin()) + kSteps.at(Draw(key, index++) % kSteps.size());
    moved[name] = ladder[std::clamp<int64_t>(place, 0, std::ssize(ladder) - 1)];
  }
  return moved;
}

Json DrawLeader(const std::vector<v1::Trial>& leaders, uint64_t key) {
  constexpr std::array<size_t, 8> kRanks = {0, 0, 0, 0, 1, 1, 2, 3};
  return ToJson(leaders[std::min(kRanks.at(key % kRanks.size()), leaders.size() - 1)].settings());
}

void AddUnlessGiven(const v1::JobPlan& search, const Json& own, Json& settings) {
  const Json given = ToJson(search.base());
  for (const auto& [name, value] : own.items()) {
    if (!given.contains(PointerTo(name)) && !settings.contains(name)) settings[name] = value;
  }
}

std::optional<v1::JobSpec> SketchOf(const v1::JobPlan& search, const Json& settings) {
  v1::JobSpec trial;
  *trial.mutable_model() = search.spec().model();
  trial.mutable_train()->set_batch_size(search.spec().train().batch_size());
  if (!ApplySettings(settings, trial).ok()) return std::nullopt;
  return trial;
}

bool AutoSetsLengths(const v1::JobPlan& search) {
  const v1::TrainSpec& train = search.base().train();
  return IsAuto(search.spec()) && search.spec().data().repeat() && !train.has_epochs() &&
         !train.has_steps_per_epoch() && !train.has_max_steps();
}

}  // namespace muster
