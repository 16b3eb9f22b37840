#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/tables/table_network.h"

namespace muster {

// An ensemble for tables: a weighted sum of the outputs of networks that share a schema.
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
