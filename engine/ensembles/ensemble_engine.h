#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/api/model.h"
#include "engine/ensembles/predictor.h"

namespace muster {

// Takes the tensors of an ensemble's member, whose names begin with "members.N.", from the front of
// `rest`, and returns them under its own names.
Tensors TakeMember(size_t member, std::span<const NamedTensor>& rest);

// The engines of an ensemble's members. It predicts the weighted sum of their outputs.
class EnsembleEngine : public Predictor {
 public:
  EnsembleEngine(std::vector<std::unique_ptr<Engine>> members, std::vector<double> weights)
      : members_(std::move(members)), weights_(std::move(weights)) {}

  // A member whose weight is 0 is not computed.
  void SetWeights(std::vector<double> weights) { weights_ = std::move(weights); }
  Engine& member(size_t index) { return *members_[index]; }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override;
  absl::StatusOr<Tensors> Export(Slot slot) const override;
  absl::Status Import(Slot slot, const Tensors& tensors) override;

 private:
  std::vector<std::unique_ptr<Engine>> members_;
  std::vector<double> weights_;
  std::vector<float> part_;
};

template <typename MemberModel>
absl::StatusOr<std::unique_ptr<Engine>> MakeEnsembleEngine(
    const std::vector<std::unique_ptr<MemberModel>>& members, std::vector<double> weights,
    EngineSettings settings) {
  settings.optimizer = {};  // Its groups may name layers that a member lacks.
  std::vector<std::unique_ptr<Engine>> engines;
  for (const std::unique_ptr<MemberModel>& member : members) {
    MUSTER_ASSIGN_OR_RETURN(engines.emplace_back(), member->MakeEngine(settings));
  }
  return std::make_unique<EnsembleEngine>(std::move(engines), std::move(weights));
}

}  // namespace muster
