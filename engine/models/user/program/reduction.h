#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "ATen/core/Tensor.h"
#include "nlohmann/json_fwd.hpp"

// The last reduction of a loss: the sum or the mean that makes one number of many. A mean's count
// lets the losses of a batch's parts be weighted so that they add up to the whole batch's.
namespace muster {

// One call's reduction. Calls throw as LibTorch's do.
struct Reduction {
  bool mean = true;
  at::Tensor values;  // What was reduced. For a cross-entropy, its logits, with the classes second.
  at::Tensor divisor;  // Only for a mean that is written as a sum and a division.
  at::Tensor labels;   // Only for a cross-entropy whose target is classes' indexes.
  at::Tensor class_weights;
  int64_t ignore_index = -100;

  // What a mean is over: samples, tokens or pixels, or their weights.
  double Count() const;
};

// Reads the Reduction behind one of a .pt2 graph's outputs.
class ReductionReader {
 public:
  // Returns nothing unless `output` is one sum or mean, times or plus constants. Otherwise it adds
  // the reduction's operands to the graph's outputs.
  static std::optional<ReductionReader> Attach(nlohmann::json& graph, const std::string& output);

  // Returns nothing if the divisor has a gradient, as a Dice loss's has, and so is no count.
  std::optional<Reduction> Read(std::span<const c10::IValue> outputs) const;

 private:
  ReductionReader(Reduction constants, size_t first)
      : constants_(std::move(constants)), first_(first) {}

  Reduction constants_;
  size_t first_;  // The place of the operands among the graph's outputs.
};

}  // namespace muster
