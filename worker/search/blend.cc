#include "worker/search/blend.h"

#include <cmath>
#include <utility>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/wire/search.h"
#include "engine/ensembles/predictor.h"
#include "engine/samples/row_samples.h"
#include "engine/tables/selection.h"
#include "engine/tables/table_network.h"
#include "engine/train/inference.h"

namespace muster {
namespace {

// Gives outputs that are known already, row after row.
class KnownOutputs : public Predictor {
 public:
  KnownOutputs(std::span<const float> outputs, int width) : rest_(outputs), width_(width) {}

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    const std::span<const float> next = rest_.first(batch.rows() * width_);
    outputs.assign(next.begin(), next.end());
    rest_ = rest_.subspan(next.size());
    return absl::OkStatus();
  }

 private:
  std::span<const float> rest_;
  int width_;
};

}  // namespace

std::vector<int64_t> RowsToBlend(const v1::JobPlan& search, int width, const Batch& batch) {
  constexpr uint64_t kMostOutputs = 2'000'000;
  const uint64_t stride = 1 + search.validation().ledger().count() * width / kMostOutputs;
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (Mix(batch.ids[row]) % stride == 0) rows.push_back(row);
  }
  return rows;
}

absl::StatusOr<Blend> ChooseBlend(const v1::JobPlan& search, Task& task,
                                  std::span<const v1::TrialOutcome> outcomes,
                                  const std::stop_token& stop) {
  const auto& network = dynamic_cast<const TableNetwork&>(task.model());
  HeldOutTargets targets{network.loss(), network.schema().outputs()};
  std::vector<std::vector<float>> outputs(outcomes.size());
  for (int fold = 0; fold < outcomes.front().networks_size(); ++fold) {
    MUSTER_ASSIGN_OR_RETURN(const auto held_out, task.LoadHeldOut(HeldOutOf(search, fold)));
    Samples& samples = held_out->samples();
    Batch some;
    const auto add = [&](const Batch& batch) {
      some.CopyRows(batch, RowsToBlend(search, targets.width, batch));
      return some.rows() == 0 ? absl::OkStatus() : targets.Add(some);
    };
    MUSTER_RETURN_IF_ERROR(
        Inference().ForEachBatch(samples, {0, samples.size()}, stop, add).status());
    for (size_t c = 0; c < outcomes.size(); ++c) {
      const auto& more = outcomes[c].networks(fold).outputs();
      outputs[c].insert(outputs[c].end(), more.begin(), more.end());
      if (outputs[c].size() != targets.weights.size() * targets.width)
        return absl::DataLossError("a trial's outputs are not those of its held-out rows");
    }
  }

  EncodedRows rows{.targets = targets.values, .weights = targets.weights};
  rows.ids.resize(rows.weights.size());
  RowSamples scored({.targets = network.schema().Shape().targets}, std::move(rows));
  const auto score = [&](std::span<const float> blended) {
    KnownOutputs known(blended, targets.width);
    SoloCollective alone;
    return task.validator().Score(known, scored, alone, stop);
  };
  const v1::SearchSpec& goal = search.spec().search();
  const auto badness = [&](std::span<const float> blended) {
    const absl::StatusOr<Scores> scores = score(blended);  // The last call reports any failure.
    return Badness(goal.mode(), scores.ok() ? scores->Named(goal.metric()).value_or(NAN) : NAN);
  };

  Blend blend{ChooseShares(targets, outputs, goal.metric() == "loss" ? OutputsCost() : badness)};
  std::vector<float> blended = WeightedSum(outputs, blend.shares);
  if (targets.loss == Loss::kCrossEntropy || targets.loss == Loss::kBce) {
    blend.temperature = ChooseTemperature(targets, blended);
    blended = WeightedSum({&blended, 1}, std::vector{1 / *blend.temperature});
  }
  MUSTER_ASSIGN_OR_RETURN(blend.validation, score(blended));
  return blend;
}

}  // namespace muster
