#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/commands/command.h"

// The commands that apply a model to data: `evaluate` and `predict`.
namespace muster {

// The options that `evaluate` and `predict` share.
struct ApplyOptions {
  ClusterOptions cluster;
  bool json = false;
  bool verbose = false;
  std::string model;  // A job's id, a results folder, or for `evaluate` a job file.
  std::vector<std::string> data;
  std::vector<std::string> history;
  std::vector<std::string> overrides;  // Each --set.
};

struct EvaluateOptions : ApplyOptions {
  std::string out;  // The results folder, or empty without --out.
  std::optional<int64_t> last;
  std::optional<std::string> after;
  std::optional<int64_t> stride;
};
ExitCodeOr EvaluateCommand(const EvaluateOptions& options);

struct PredictOptions : ApplyOptions {
  std::string out_file;
  std::vector<std::string> keep;
};
ExitCodeOr PredictCommand(const PredictOptions& options);

}  // namespace muster
