#include "coordinator/plan/series_space.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "coordinator/spec/forecaster_rules.h"
#include "core/base/hash.h"
#include "core/series/direct_layout.h"
#include "core/wire/search.h"
#include "core/wire/series.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// The values of each key, in order, so that a step goes to a neighbour. "context" is a share of the
// search's own.
const Json& SeriesLadders(bool direct) {
  static const Json* const kLadders = new Json(Json::parse(R"([{
    "model.hidden": [[32], [40], [64]],
    "model.layers": [1, 2],
    "model.dropout": [0.05, 0.1, 0.2],
    "train.optimizer.lr": [0.002, 0.003, 0.005, 0.008],
    "train.batch_size": [32, 64]
  }, {
    "context": [0.25, 0.5, 1],
    "model.hidden": [[64], [96], [128], [192], [256]],
    "model.layers": [1, 2, 3],
    "model.dropout": [0.05, 0.1, 0.2, 0.3, 0.4],
    "model.smoothed": [false, true],
    "model.reverse": [0, 0.3, 0.4],
    "model.mirror": [0, 0.2, 0.5],
    "train.optimizer.lr": [0.002, 0.003, 0.005, 0.008],
    "train.optimizer.weight_decay": [0.03, 0.1, 0.3, 0.5, 1],
    "train.batch_size": [32, 64, 128]
  }])"));
  return (*kLadders)[direct ? 1 : 0];
}

// A row for each guess, with its type and a value for each of that type's ladders.
Json SeriesGuessOf(int64_t number) {
  static const Json* const kGuesses = new Json(Json::parse(R"([
    ["direct", 1,   [128], 2, 0.2, true,  0.3, 0,   0.005, 0.3, 64],
    ["direct", 1,   [128], 2, 0.1, false, 0,   0,   0.003, 0.1, 64],
    ["deepar",      [40],  2, 0.1,                  0.005,      32],
    ["direct", 0.5, [128], 2, 0.3, true,  0,   0.5, 0.008, 0.5, 64],
    ["direct", 0.5, [64],  1, 0.2, true,  0.4, 0,   0.008, 0.5, 32],
    ["direct", 0.5, [192], 2, 0.3, false, 0.4, 0.2, 0.005, 0.5, 64]
  ])"));
  const Json& row = (*kGuesses)[(number - 1) % std::ssize(*kGuesses)];
  Json guess = {{"model.type", row[0]}};
  guess.update(GuessOf(SeriesLadders(row[0] == kDirectType), Json(row.begin() + 1, row.end())));
  return guess;
}

// The leaders of the type that is behind, if they are near enough to help an ensemble.
std::vector<v1::Trial> Rivals(std::vector<v1::Trial> leaders) {
  constexpr double kNear = 1.1;
  const v1::Trial best = leaders.front();
  const auto is_rival = [&](const v1::Trial& trial) {
    return TypeOf(trial.settings()) != TypeOf(best.settings()) &&
           trial.score() <= kNear * best.score();
  };
  if (std::ranges::any_of(leaders, is_rival)) std::erase_if(leaders, std::not_fn(is_rival));
  return leaders;
}

// Every other trial after the guesses steps from a leader. The rest keep the ensemble diverse.
Json ChooseSettings(const v1::ModelSpec& shared, int64_t number, uint64_t key,
                    const AutoTiming* timing) {
  if (number <= kAutoGuesses) return SeriesGuessOf(number);
  const bool follows = timing != nullptr && !timing->leaders.empty() && number % 2 == 0;
  Json parent = SeriesGuessOf(timing == nullptr ? number : (number + 1) / 2);
  if (follows) {
    parent = DrawLeader(number % 4 == 0 ? timing->leaders : Rivals(timing->leaders), Draw(key, 0));
    parent["context"] =
        std::round(4 * parent.value("model.context_length", 0.0) / shared.context_length()) / 4;
  }
  const bool direct = parent["model.type"] == kDirectType;
  Json own = {{"model.type", parent["model.type"]}};
  own.update(StepFrom(SeriesLadders(direct), parent, SeriesGuessOf(direct ? 1 : 3), Draw(key, 1)));
  return own;
}

// Turns the parts of `own` that depend on the data into keys of a job.
void FitToSeries(const v1::JobSpec& spec, Json& own) {
  constexpr int kPaths = 64;  // The ensemble's mean makes up for fewer than usual.
  const v1::ModelSpec& shared = spec.model();
  if (own["model.type"] != kDirectType) {
    own["model.context_length"] =
        std::min(shared.context_length(),
                 RecurrentContext(shared.prediction_length(), spec.data().series().season()));
    own["model.paths"] = kPaths;
    return;
  }
  const int64_t context =
      std::llround(std::ceil(own["context"].get<double>() * shared.context_length()));
  own.erase("context");
  own["model.context_length"] = context;
  own["model.scale_length"] = context;
  if (!shared.smoothed()) own["model.smoothed"] = false;
  if (!HasCovariates(spec.data())) return;
  own.erase("model.reverse");
  own.erase("model.mirror");
}

}  // namespace

double SeriesWorkOf(const v1::JobPlan& search, const v1::JobSpec& trial, int64_t steps) {
  const v1::ModelSpec& model = trial.model();
  const WindowSpec windows = WindowSpecOf(search.spec(), model, search.schema());
  const auto batch = static_cast<double>(trial.train().batch_size());
  const double hidden = model.hidden(0);
  if (model.type() == kDirectType) {
    // Cutting a window costs this many weights for each of its inputs.
    constexpr double kWeightsOfAnInput = 40;
    constexpr double kInputsOfASmoothedPoint = 13;
    const DirectLayout layout(windows);
    const double inputs =
        layout.inputs + layout.horizon * (layout.step_inputs + 4.0) +
        (windows.smoothed ? kInputsOfASmoothedPoint * windows.SmoothedPoints() : 0);
    const auto work = static_cast<double>(layout.Work(model.hidden(0), model.layers()));
    return static_cast<double>(steps) * ((batch + 20) * work + batch * kWeightsOfAnInput * inputs);
  }
  const double step =
      4 * hidden * (windows.Inputs() + (2 * model.layers() - 1) * hidden + 20.0 * model.layers());
  // A step of a path costs about a third of one in training.
  const double backtest = RowsOf(search.validation()) * windows.horizon * model.paths() / 3;
  return step * (static_cast<double>(steps) * batch * windows.training_steps + backtest);
}

void AddSeriesSettings(const v1::JobPlan& search, int64_t number, uint64_t key,
                       const AutoTiming* timing, Json& settings) {
  Json own = ChooseSettings(search.spec().model(), number, key, timing);
  FitToSeries(search.spec(), own);
  // A few windows still give many steps.
  Json& most = own["train.batch_size"];
  most = std::clamp<int64_t>(std::llround(RowsOf(search.train()) / 100), 16, most.get<int64_t>());
  AddUnlessGiven(search, own, settings);
  if (!AutoSetsLengths(search)) return;
  const std::optional<v1::JobSpec> trial = SketchOf(search, settings);
  if (!trial) return;
  const double windows = RowsOf(search.train());
  const double batch = std::clamp(static_cast<double>(trial->train().batch_size()), 1.0, windows);
  double steps =
      (trial->model().type() == kDirectType ? DirectDraws(windows) : RecurrentDraws(windows)) /
      batch;
  if (number > kAutoGuesses) steps *= std::exp2(2.5 * UnitInterval(Draw(key, 2)) - 1.25);
  if (timing != nullptr) {
    const double fixed = SeriesWorkOf(search, *trial, 0);
    const double spare = std::max(timing->work - fixed, timing->work / 2);
    steps = std::min(steps, spare / (SeriesWorkOf(search, *trial, 1) - fixed));
  }
  settings["train.epochs"] = 1;
  settings["train.steps_per_epoch"] = std::max<int64_t>(1, std::llround(steps / (1 + kRefitShare)));
}

}  // namespace muster
