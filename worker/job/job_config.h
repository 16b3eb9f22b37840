#pragma once

#include "core/series/window_spec.h"
#include "muster/v1/job.pb.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/train/trainer.h"
#include "engine/models/user/user_config.h"
#include "worker/job/agent_options.h"

// A plan in the engine's terms. Each function fails on a name that only a newer Muster knows.
namespace muster {

struct JobConfig {
  OptimizerConfig optimizer;
  uint64_t seed = 0;
  std::shared_ptr<Device> device;  // Null for the CPU.
  bool bf16 = false;
  Notify notify = [](const std::string& /*notice*/) {};
  int threads = 1;
  int64_t micro_batch = INT32_MAX;
  const Kernels* kernels = nullptr;  // Null for the reference engine.
  std::optional<FitConfig> fit;      // Only for training.

  template <typename Model>
  EngineConfigOf<Model> EngineFor(const Model& model) const {
    return {model, optimizer, seed, threads, device, bf16, notify, micro_batch};
  }
};

// `device` is as in an Assignment.
absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       const AgentOptions& worker);

absl::StatusOr<MlpConfig> TableModelOf(const v1::JobSpec& spec, const Schema& schema);
absl::StatusOr<UserConfig> UserModelOf(const v1::JobSpec& spec, const Schema& schema);
absl::StatusOr<RecurrentConfig> RecurrentModelOf(const v1::JobSpec& spec, const WindowSpec& windows);

}  // namespace muster
