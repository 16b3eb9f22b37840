#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/api/engine_settings.h"
#include "engine/train/trainer.h"
#include "muster/v1/job.pb.h"
#include "worker/task/agent_options.h"

namespace muster {

// A job's configuration: its plan, less the model, translated into the engine's types.
struct JobConfig {
  EngineSettings engine;
  std::optional<FitConfig> fit;  // Only for training.
  int loader_threads = 1;        // The threads that decode images.
};

// Translates `plan` for `device`, which is "cpu" or a name for the worker's device. It fails on a
// name that only a newer Muster knows.
absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       const AgentOptions& worker);

// Sets `chosen` to what a name in a plan stands for, or fails because this version lacks it.
template <typename T>
absl::Status Choose(std::string_view name, const std::map<std::string_view, T>& choices,
                    T& chosen) {
  const auto found = choices.find(name);
  if (found == choices.end()) {
    return absl::UnimplementedError(
        absl::StrCat("the job asks for \"", name, "\", which this version lacks"));
  }
  chosen = found->second;
  return absl::OkStatus();
}

// Gives a schedule the table that SchedulerSpec.table names.
absl::Status SetTableOfRates(std::string_view bytes, ScheduleConfig& schedule);

}  // namespace muster
