#include "coordinator/plan/plan_trial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/jobs/prepared_job.h"
#include "coordinator/plan/plan_job.h"
#include "coordinator/spec/spec_rules.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/order/permutation.h"
#include "core/wire/model_types.h"
#include "core/wire/search.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// The value at `share` of the way through a range of numbers.
Json NumberIn(const v1::SearchRange& range, double share) {
  const bool whole =
      FieldOf(range.key())->cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE;
  const auto& ends = range.log().empty() ? range.uniform() : range.log();
  const double high = whole ? ends[1] + 1 : ends[1];
  const double value = range.log().empty() ? std::lerp(ends[0], high, share)
                                           : ends[0] * std::pow(high / ends[0], share);
  if (whole) return static_cast<int64_t>(std::clamp(std::floor(value), ends[0], ends[1]));
  // Rounding would leave a narrow range too few values.
  const bool wide = ends[1] - ends[0] > std::abs(ends[1]) / 10;
  return std::clamp(wide ? Rounded(value) : value, ends[0], ends[1]);
}

// The number of combinations of the ranges, or 0 unless they are all choices and can be counted.
int64_t GridSize(const v1::SearchSpec& search) {
  int64_t size = 1;
  for (const v1::SearchRange& range : search.ranges()) {
    size *= range.choice_size();
    if (size > INT32_MAX) return 0;
  }
  return size;
}

}  // namespace

Json SettingsOf(const v1::JobPlan& search, int64_t number, const AutoTiming* timing) {
  const v1::JobSpec& spec = search.spec();
  const uint64_t stream = StreamKey(spec.train().seed(), Stream::kTrials);
  // A grid has each combination once before any comes again.
  const int64_t grid = GridSize(spec.search());
  int64_t cell = grid == 0 ? 0 : Permutation(grid, stream)((number - 1) % grid);
  Json settings = Json::object();
  for (uint64_t index = 0; const v1::SearchRange& range : spec.search().ranges()) {
    const uint64_t drawn = Draw(Draw(stream, number), index++);
    if (range.choice().empty()) {
      settings[range.key()] = NumberIn(range, UnitInterval(drawn));
      continue;
    }
    const uint64_t place = grid == 0 ? drawn : std::exchange(cell, cell / range.choice_size());
    settings[range.key()] = ToJson(range.choice(static_cast<int>(place % range.choice_size())));
  }
  if (IsAuto(spec)) AddAutoSettings(search, number, timing, settings);
  // A trial that repeats another's settings differs from it in its first weights and its order.
  const int64_t period = IsAuto(spec) ? 1 : grid;
  if (const int64_t round = period == 0 ? 0 : (number - 1) / period;
      round > 0 && !settings.contains("train.seed")) {
    settings["train.seed"] =
        static_cast<int64_t>(static_cast<uint64_t>(spec.train().seed()) + round);
  }
  return settings;
}

absl::StatusOr<v1::JobSpec> ResolveTrial(const v1::JobPlan& search, const Json& settings) {
  v1::JobSpec trial;
  *trial.mutable_model() = search.spec().model();
  *trial.mutable_train() = search.base().train();
  if (IsAuto(trial)) ChangeModelType(settings.value("model.type", "tabular"), trial);
  MUSTER_RETURN_IF_ERROR(ApplySettings(settings, trial));
  PreparedJob job{.plan = TrialPlan(search, trial, 0)};
  MUSTER_ASSIGN_OR_RETURN(*job.plan.mutable_spec(), ResolveSpec(job.plan.spec()));
  MUSTER_RETURN_IF_ERROR(CompletePlan(trial.train(), job));
  *trial.mutable_model() = job.plan.spec().model();
  *trial.mutable_train() = job.plan.spec().train();
  return trial;
}

}  // namespace muster
