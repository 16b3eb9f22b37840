#pragma once

#include "core/features.h"
#include "muster/v1/job.pb.h"
#include "worker/engine/engine.h"
#include "worker/engine/trainer.h"

namespace muster {

// A plan in the engine's terms.
struct JobConfig {
  Schema schema;
  EngineConfig engine;
  std::optional<FitConfig> fit;  // Only for training.
  bool fused = true;
};

// `threads` is the worker's own limit. Fails on a name that only a newer Muster knows.
absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       int threads);

}  // namespace muster
