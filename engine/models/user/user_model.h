#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "engine/api/model.h"
#include "engine/models/user/user_config.h"

namespace muster {

// The family of models that users bring, as TorchScript or as torch.export's .pt2.
class UserModel : public TableModel {
 public:
  // Gives a file's bytes. The files may be large, so the model fetches them when it needs them.
  using FetchFile = std::function<absl::StatusOr<std::string>()>;

  // `eval_program` may be null.
  UserModel(UserConfig config, FetchFile program, FetchFile eval_program)
      : config_(std::move(config)),
        program_(std::move(program)),
        eval_program_(std::move(eval_program)) {}

  const Schema& schema() const override { return config_.schema; }
  Prediction prediction() const override { return made_.prediction; }
  int64_t inference_rows() const override { return config_.batch_size; }
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const override;
  std::unique_ptr<Validator> MakeValidator() const override;
  absl::StatusOr<std::string> Export(const Tensors& weights) const override;

 private:
  UserConfig config_;
  FetchFile program_;
  FetchFile eval_program_;
  UserEngineParts made_;   // What MakeEngine found, less the engine and the classes.
  bool exported_ = false;  // The program is a .pt2, which has no form as model.pt.
};

}  // namespace muster
