#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/tables/predictor.h"
#include "engine/tables/table_network.h"

// An ensemble: a weighted sum of the outputs of networks that share a schema. Its tensors are its
// members', with names that begin as MemberPrefix says.

namespace muster {

std::string MemberPrefix(size_t member);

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

class EnsembleModel : public TableNetwork {
 public:
  // There is at least one member, and a weight for each.
  EnsembleModel(std::vector<std::unique_ptr<TableNetwork>> members, std::vector<double> weights)
      : members_(std::move(members)), weights_(std::move(weights)) {}

  const Schema& schema() const override { return members_.front()->schema(); }
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const override {
    return members_.front()->MakeSyntheticSamples(count);
  }
  std::unique_ptr<Validator> MakeValidator() const override {
    return members_.front()->MakeValidator();
  }
  absl::StatusOr<std::string> Export(const Tensors& /*weights*/) const override { return ""; }
  Loss loss() const override { return members_.front()->loss(); }
  int64_t work_per_row() const override;
  std::string AddToOnnx(std::span<const NamedTensor> weights, const OnnxBatch& batch,
                        OnnxGraph& graph) const override;

 private:
  std::vector<std::unique_ptr<TableNetwork>> members_;
  std::vector<double> weights_;
};

}  // namespace muster
