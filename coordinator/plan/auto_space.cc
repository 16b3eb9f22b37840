#include "coordinator/plan/auto_space.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "coordinator/plan/series_space.h"
#include "coordinator/spec/mlp_rules.h"
#include "core/base/hash.h"
#include "core/wire/messages.h"
#include "core/wire/search.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// The values of each key, in order, so that a step goes to a neighbour.
const Json& Ladders() {
  static const Json* const kLadders = new Json(Json::parse(R"({
    "model.hidden": [[64, 64], [64, 64, 64], [96, 96, 96], [128, 128, 128], [192, 192, 192],
                     [256, 256, 256], [384, 384, 384], [512, 512, 512]],
    "model.activation": ["selu", "silu"],
    "model.dropout": [0, 0.03, 0.07, 0.15, 0.25, 0.35],
    "model.bins": [0, 8, 16, 32, 64, 128],
    "model.frequencies": [0, 8, 16],
    "model.frequency_scale": [0.03, 0.1, 0.3, 1, 3],
    "train.optimizer.lr": [0.025, 0.04, 0.065, 0.1, 0.15, 0.22],
    "train.optimizer.weight_decay": [0.002, 0.005, 0.01, 0.02, 0.035],
    "train.batch_size": [64, 128, 256, 512]
  })"));
  return *kLadders;
}

// A row for each guess, with a value for each of the ladders.
const Json& Guesses() {
  static const Json* const kGuesses = new Json(Json::parse(R"([
    [[128, 128, 128], "selu", 0.15,  32, 8, 0.1, 0.1,   0.02,  256],
    [[128, 128, 128], "selu", 0.15, 128, 0, 0.1, 0.15,  0.035, 256],
    [[128, 128, 128], "selu", 0.07,   8, 8, 0.1, 0.065, 0.02,  256],
    [[128, 128, 128], "silu", 0.03,  32, 8, 0.1, 0.15,  0.01,  256],
    [[256, 256, 256], "selu", 0.15,  16, 0, 0.1, 0.1,   0.02,  256],
    [[128, 128, 128], "selu", 0.15,   0, 8, 0.3, 0.1,   0.02,  256]
  ])"));
  return *kGuesses;
}

// Sets the trial's length to `passes`, or to what `most_work` allows.
void SetLength(const v1::JobPlan& search, double passes, double most_work, Json& settings) {
  constexpr double kFewestEpochs = 8;
  const std::optional<v1::JobSpec> trial = SketchOf(search, settings);
  if (!trial) return;
  const auto batch = static_cast<double>(std::max<int64_t>(1, trial->train().batch_size()));
  const double pass = std::ceil(RowsOf(TrainedOf(search, 0)) / batch);
  passes = std::min(passes, most_work / WorkOf(search, *trial, FoldsOf(search)) / pass);
  if (passes >= kFewestEpochs) {
    settings["train.epochs"] = std::llround(passes);
    return;
  }
  // A large table gets a few short epochs, but not so many that validating them takes long.
  const double steps = std::max(1.0, passes * pass);
  const double epochs = std::clamp(std::floor(steps * batch / RowsOf(HeldOutOf(search, 0)) / 5),
                                   1.0, std::min(steps, kFewestEpochs));
  settings["train.epochs"] = static_cast<int64_t>(epochs);
  settings["train.steps_per_epoch"] = static_cast<int64_t>(steps / epochs);
}

}  // namespace

double WorkOf(const v1::JobPlan& search, const v1::JobSpec& trial, int64_t steps) {
  if (search.has_series()) return SeriesWorkOf(search, trial, steps);
  // A sample costs this many weights beyond its products, and an update as much as these samples.
  constexpr double kWeightsOfASample = 12'000;
  constexpr double kSamplesOfAnUpdate = 20;
  const double rows = RowsOf(TrainedOf(search, 0));
  const double batch = rows / std::ceil(rows / static_cast<double>(trial.train().batch_size()));
  // Embeddings of categories are only looked up, and a wave takes as long as about 100 weights.
  const Schema schema = FromMessage(search.schema());
  const InputShape shape = schema.Shape();
  const int64_t weights = MlpParameters(trial.model(), schema) -
                          int64_t{shape.embedded_slots} * kEmbeddingSize +
                          int64_t{shape.numbers} * trial.model().frequencies() * 100;
  return static_cast<double>(steps) * (batch + kSamplesOfAnUpdate) *
         (static_cast<double>(weights) + kWeightsOfASample);
}

void AddAutoSettings(const v1::JobPlan& search, int64_t number, const AutoTiming* timing,
                     Json& settings) {
  constexpr double kMostPasses = 1000;
  const uint64_t key = Draw(~StreamKey(search.spec().train().seed(), Stream::kTrials), number);
  if (search.has_series()) {
    AddSeriesSettings(search, number, key, timing, settings);
    return;
  }
  const double rows = RowsOf(TrainedOf(search, 0));
  double passes = UsualPasses(rows);
  Json own = GuessOf(Ladders(), Guesses()[(number - 1) % kAutoGuesses]);
  if (number > kAutoGuesses) {
    Json parent = own;
    if (timing != nullptr && !timing->leaders.empty()) {
      parent = DrawLeader(timing->leaders, Draw(key, 0));
      // A leader that time kept short of the usual length says nothing against that.
      if (!parent.contains("train.steps_per_epoch"))
        passes = std::sqrt(passes * parent.value("train.epochs", passes));
    }
    own = StepFrom(Ladders(), parent, own, Draw(key, 1));
    passes = std::min(kMostPasses, passes * std::exp2(2 * UnitInterval(Draw(key, 2)) - 0.7));
  }
  // A small table still gets a few steps in a pass.
  Json& batch = own["train.batch_size"];
  batch = std::min(batch.get<int64_t>(), std::max<int64_t>(32, std::llround(rows / 2)));
  // In a small fold the loss tells epochs apart best, and is defined even without a rare class.
  own["train.keep_best"] = FoldsOf(search) > 1 ? "loss" : search.spec().search().metric();

  AddUnlessGiven(search, own, settings);
  if (AutoSetsLengths(search))
    SetLength(search, passes, timing != nullptr ? timing->work : HUGE_VAL, settings);
}

}  // namespace muster
