#include "engine/tables/ensemble.h"

#include "engine/ensembles/ensemble_engine.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> EnsembleModel::MakeEngine(const EngineSettings& settings) {
  return MakeEnsembleEngine(members_, weights_, settings);
}

int64_t EnsembleModel::work_per_row() const {
  int64_t work = 0;
  for (const std::unique_ptr<TableNetwork>& member : members_) work += member->work_per_row();
  return work;
}

std::string EnsembleModel::AddToOnnx(std::span<const NamedTensor> weights, const OnnxBatch& batch,
                                     OnnxGraph& graph) const {
  std::vector<std::string> terms;
  for (size_t member = 0; member < members_.size(); ++member) {
    const std::string outputs =
        members_[member]->AddToOnnx(TakeMember(member, weights), batch, graph);
    const std::string weight = graph.Constant(std::vector{static_cast<float>(weights_[member])});
    terms.push_back(graph.Add("Mul", {outputs, weight}));
  }
  return graph.Add("Sum", terms);
}

}  // namespace muster
