#include "engine/models/user/user_model.h"

#include "engine/samples/synthetic_samples.h"
#include "engine/train/scoring.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> UserModel::MakeEngine(const EngineSettings& settings) {
  UserFiles files;
  MUSTER_ASSIGN_OR_RETURN(files.program, program_());
  if (eval_program_) {
    MUSTER_ASSIGN_OR_RETURN(files.eval_program, eval_program_());
  }
  exported_ = IsExported(files.program);
  MUSTER_ASSIGN_OR_RETURN(made_, MakeUserEngine(config_, settings, std::move(files)));
  config_.schema.target.categories = std::move(made_.classes);
  return std::move(made_.engine);
}

// Zeros and ones suit any type of input: numbers, masks and indexes.
std::unique_ptr<Samples> UserModel::MakeSyntheticSamples(int64_t count) const {
  const InputShape shape = config_.schema.Shape();
  auto samples = std::make_unique<SyntheticSamples>(count, 1);
  samples->Add<float>(kNumbersArray, shape.numbers, 0, 2, /*whole=*/true);
  samples->AddCategories(shape);
  samples->Add<float>(kTargetArray, shape.targets, 0, config_.schema.outputs(),
                      config_.schema.target.categorical());
  return samples;
}

std::unique_ptr<Validator> UserModel::MakeValidator() const {
  const Schema& schema = config_.schema;
  return std::make_unique<Scorer>(Scorer::Options{made_.scored_as, schema.outputs(),
                                                  config_.smoothing, Scorer::ColumnsOf(schema)},
                                  Inference(inference_rows()), made_.scores);
}

absl::StatusOr<std::string> UserModel::Export(const Tensors& weights) const {
  if (exported_) return "";
  MUSTER_ASSIGN_OR_RETURN(const std::string file, program_());
  return ScriptWithWeights(file, weights);
}

}  // namespace muster
