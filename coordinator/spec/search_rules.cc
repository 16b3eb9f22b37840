#include "coordinator/spec/search_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <string_view>

#include "coordinator/spec/loss_rules.h"
#include "core/base/limits.h"
#include "core/wire/model_types.h"
#include "core/wire/search.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

constexpr int kMaxFolds = 20;
constexpr int kMaxRanges = 256;
constexpr double kMaxSearchSeconds = 365 * 86'400;

// Says why trials cannot differ in `key`, or returns nothing if they can.
std::string_view WhyFixed(const v1::JobSpec& spec, std::string_view key) {
  const auto is_under = [key](std::string_view parent) {
    return key == parent || key.starts_with(absl::StrCat(parent, "."));
  };
  if (FieldOf(key) == nullptr || !(key.starts_with("model.") || key.starts_with("train.")))
    return "only the keys within model and train can";
  constexpr std::array kOfTheJob = {"train.init_from", "train.checkpoint", "train.reproducible",
                                    "train.metrics"};
  if (std::ranges::any_of(kOfTheJob, is_under)) return "all trials share it";
  if (spec.train().scheduler().has_table() &&
      (is_under("train.scheduler") || key.ends_with(".lr") || is_under("train.epochs") ||
       is_under("train.max_steps") || is_under("train.batch_size"))) {
    return "the job takes each step's rate from its PyTorch scheduler. Name a schedule instead";
  }
  constexpr std::array kFree = {"model.hidden", "model.activation",  "model.dropout",
                                "model.bins",   "model.frequencies", "model.frequency_scale",
                                "model.cell",   "model.layers",      "model.reverse",
                                "model.mirror"};
  if (is_under("train.ignore_index") ||
      (is_under("model") && std::ranges::none_of(kFree, is_under)))
    return "it decides how the data is prepared, which all trials share";
  if (spec.train().has_init_from() && is_under("model") && !is_under("model.dropout"))
    return "train.init_from's model decides it";
  return {};
}

void CheckRange(const v1::JobSpec& spec, const v1::SearchRange& range, Rules& rules) {
  const std::string& key = range.key();
  const std::string_view why = WhyFixed(spec, key);
  rules.Require(why.empty(), key, "cannot take a range: ", why);
  const auto kinds = {range.uniform_size(), range.log_size(), range.choice_size()};
  rules.Require(std::ranges::count(kinds, 0) == 2, key,
                "a range is one of uniform: [LOW, HIGH], log: [LOW, HIGH] and choice: [A, B, ...]");
  if (!rules.status().ok() || !range.choice().empty()) return;
  const auto& ends = range.log().empty() ? range.uniform() : range.log();
  rules.Require(ends.size() == 2 && std::isfinite(ends[1] - ends[0]) && ends[0] < ends[1], key,
                "a range needs two numbers, the lower first");
}

}  // namespace

void PrepareSearch(v1::JobSpec& spec, Rules& rules) {
  if (!IsAuto(spec) && !spec.has_search()) return;
  v1::SearchSpec& search = *spec.mutable_search();
  if (IsAuto(spec) && !search.has_trials() && !search.has_time()) search.set_time("60s");
  // This comes before the rules of the keys, which see each range's first value.
  for (const v1::SearchRange& range : search.ranges()) {
    rules.Require(range.log().empty() || range.log(0) > 0, range.key(),
                  "a log range must be above 0. It takes values, as in [1e-4, 1e-1], and not "
                  "exponents; or use uniform");
  }
  if (search.has_folds()) rules.Between("search.folds", search.folds(), 1, kMaxFolds);
  v1::DataSpec& data = *spec.mutable_data();
  rules.Require(!IsLive(spec), "data.read",
                "the trials of a search share one reading of the source, so it must be once");
  if (data.has_validation()) return;
  // The data's size may change this; see table/folds.h and series/own_validation.h.
  v1::DataPart& validation = *data.mutable_validation();
  if (IsForecast(spec)) {
    validation.set_last(std::max(1, spec.model().prediction_length()));
    return;
  }
  validation.set_fraction(search.folds() > 1 ? (1 - data.test().fraction()) / search.folds() : 0.1);
  if (data.test().has_by()) validation.set_by(data.test().by());
}

void CheckBudget(const v1::SearchSpec& search, Rules& rules) {
  rules.Require(search.has_trials() || search.has_time(), "search",
                "needs a budget, such as search: {trials: 20} or search: {time: 5m}");
  if (search.has_trials()) rules.Between("search.trials", search.trials(), 1, kMaxTrials);
  const double seconds = SecondsOf(search).value_or(0);
  rules.Require(!search.has_time() || (seconds > 0 && seconds <= kMaxSearchSeconds), "search.time",
                "expected a duration such as 90s, 5m or 2h, but got ", Quoted(search.time()));
}

void ResolveSearch(v1::JobSpec& spec, Rules& rules) {
  if (!spec.has_search()) return;
  v1::SearchSpec& search = *spec.mutable_search();
  CheckBudget(search, rules);
  const v1::TrainSpec& train = spec.train();
  if (!search.has_ensemble()) search.set_ensemble(IsAuto(spec));
  // Forecasters of different types have losses that cannot be compared, or averaged.
  const bool backtests = IsForecast(spec) && (IsAuto(spec) || search.ensemble());
  if (!search.has_metric() && backtests) search.set_metric("mean_wql");
  rules.Require(!backtests || search.metric() != "loss", "search.metric",
                "this search compares forecasts: choose mean_wql, nd, mase or mape");
  if (!search.has_metric()) search.set_metric(train.has_keep_best() ? train.keep_best() : "loss");
  if (!search.has_mode() && search.metric() == train.keep_best())
    search.set_mode(train.keep_best_mode());
  std::vector<std::string> scores = EpochScoresOf(spec);
  if (IsForecast(spec)) scores.insert(scores.end(), {"mean_wql", "nd", "mase", "mape"});
  search.set_mode(
      ResolveScore(scores, "search.metric", search.metric(), "search.mode", search.mode(), rules));
  if (!search.has_prune()) search.set_prune(true);
  const bool sums = !IsForecast(spec) && !IsUserModel(spec);
  rules.OnlyFor("search.ensemble", search.ensemble(),
                !IsUserModel(spec) && spec.model().type() != "rnn",
                "the built-in models, other than rnn");
  rules.Require(!backtests || search.mode() == "min", "search.mode",
                "a forecast's error must be min");
  rules.OnlyFor("search.folds", search.folds() > 1, sums, "the built-in models for tables");
  const double fraction = spec.data().validation().fraction();
  rules.Require(search.folds() <= 1 || (fraction > 0 && fraction * search.folds() < 1.001),
                "search.folds", "needs a data.validation that is a fraction, of at most 1/",
                search.folds(), ", or none");
  rules.OnlyFor("log.every_n_steps", spec.log().has_every_n_steps(), false,
                "a job without a search");

  rules.Require(IsAuto(spec) || MakesEnsemble(search) || !search.ranges().empty(), "search",
                "has nothing to vary. Give a key a range, as in lr: {log: [1e-4, 1e-1]}.");
  rules.Require(search.ranges_size() <= kMaxRanges, "search", "has over ", kMaxRanges, " ranges");
  std::set<std::string> keys;
  for (const v1::SearchRange& range : search.ranges()) {
    CheckRange(spec, range, rules);
    rules.Require(keys.insert(range.key()).second, range.key(), "has two ranges");
    // These change what the loss means, so losses could not be compared.
    const bool changes_loss = range.key() == "train.loss" || range.key() == "train.label_smoothing";
    rules.Require(!changes_loss || search.metric() != "loss", range.key(),
                  "changes what the loss measures, so name another search.metric");
  }
}

}  // namespace muster
