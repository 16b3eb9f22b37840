#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/backend.h"

// The settings that an Engine is made with: its backend, device, precision and optimizer.
namespace muster {

class Device;

enum class Optimizer : uint8_t { kSgd, kAdam, kAdamW };

// An optimizer's settings. Each optimizer computes what its namesake in torch.optim does.
struct OptimizerConfig {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr double kEpsilon = 1e-8;

  Optimizer type = Optimizer::kAdam;
  double momentum = 0;
  double weight_decay = 0;
  std::optional<double> clip_norm;
  // A row of a built-in model's embeddings, and its moments, change only in steps that give it a
  // gradient, as with torch.optim.SparseAdam.
  bool sparse_embeddings = false;

  // Returns the factor that turns summed gradients, whose 2-norm is `norm`, into their clipped
  // mean.
  double GradientScale(double norm, double total_weight) const {
    if (!clip_norm) return 1 / total_weight;
    return std::min(1.0, *clip_norm / (norm / total_weight + 1e-6)) / total_weight;
  }
};

// Tells the user of something that does not stop the job.
using Notify = std::function<void(const std::string&)>;

// How an engine computes, whatever its model.
struct EngineSettings {
  Backend backend = Backend::kFused;
  Precision precision = Precision::kFloat32;
  OptimizerConfig optimizer;
  uint64_t seed = 0;
  int threads = 1;                  // An upper limit; fewer are used if more would not help.
  std::shared_ptr<Device> device;   // Null for the host's CPU.
  int64_t micro_batch = INT32_MAX;  // The most samples that go through the model at a time.
  Notify notify = [](const std::string& /*notice*/) {};
};

}  // namespace muster
