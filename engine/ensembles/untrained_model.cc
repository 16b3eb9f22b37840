#include "engine/ensembles/untrained_model.h"

#include <algorithm>

#include "engine/samples/synthetic_samples.h"

namespace muster {
namespace {

class NoLoss : public Validator {
 public:
  absl::StatusOr<Scores> Score(Engine& /*engine*/, Samples& /*samples*/, Collective& /*group*/,
                               const std::stop_token& /*stop*/) override {
    return Scores{.loss = kMissingNumber};
  }
};

}  // namespace

absl::Status OriginSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  batch.ids.resize(indexes.size());
  batch.weights.assign(indexes.size(), 1);
  std::ranges::transform(indexes, batch.ids.begin(),
                         [this](int64_t index) { return windows_.origins()[index]; });
  return absl::OkStatus();
}

std::unique_ptr<Samples> UntrainedModel::MakeSyntheticSamples(int64_t count) const {
  return std::make_unique<SyntheticSamples>(count, 1);
}

std::unique_ptr<Validator> UntrainedModel::MakeValidator() const {
  return std::make_unique<NoLoss>();
}

}  // namespace muster
