#pragma once

#include "core/series/window_spec.h"
#include "muster/v1/job.pb.h"
#include "worker/engine/kernels/kernels.h"
#include "worker/engine/trainer.h"

// A plan in the engine's terms. Each function fails on a name that only a newer Muster knows.
namespace muster {

struct JobConfig {
  OptimizerConfig optimizer;
  uint64_t seed = 0;
  std::string device;
  int threads = 1;
  const Kernels* kernels = nullptr;  // Null for the reference engine.
  std::optional<FitConfig> fit;      // Only for training.

  template <typename Model>
  EngineConfigOf<Model> EngineFor(const Model& model) const {
    return {model, optimizer, seed, device, threads};
  }
};

// `threads` is the worker's own limit.
absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       int threads);

absl::StatusOr<ModelConfig> TableModelOf(const v1::JobSpec& spec, const Schema& schema);
absl::StatusOr<RecurrentModel> RecurrentModelOf(const v1::JobSpec& spec, const WindowSpec& windows);

}  // namespace muster
