#pragma once

#include <span>
#include <vector>

#include <absl/status/status.h>

#include "engine/api/batch.h"
#include "engine/api/layers.h"

namespace muster {

// The targets of some rows, against which many sets of outputs are to be measured.
struct HeldOutTargets {
  Loss loss = Loss::kMse;
  int width = 1;              // A row's outputs.
  std::vector<float> values;  // For each row a class, or else a value for each output.
  std::vector<float> weights;

  absl::Status Add(const Batch& batch);

  // The loss of one row of `outputs`, without its weight.
  double LossOfRow(std::span<const float> outputs, size_t row) const;

  // The mean loss of `outputs`, which has a row for each of these.
  double LossOf(std::span<const float> outputs) const;
};

}  // namespace muster
