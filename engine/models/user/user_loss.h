#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/models/user/output_rules.h"

// The loss of some rows for a user's model, as a sum and a count. These functions throw as LibTorch
// does.
namespace muster {

// How the losses of a batch's parts make the whole batch's.
enum class Combining : uint8_t {
  kMean,  // Their sums, over their counts.
  kSum,   // Their sums. The count is of samples, and only divides what is reported.
  kNone,  // They do not, so a batch cannot be split.
};

struct LossSum {
  at::Tensor sum;  // Undefined if the count is zero.
  double count = 0;
};

// The loss `model.loss`. `weights` has one for each row.
LossSum BuiltInLoss(const UserConfig& model, const OutputReading& reading,
                    const std::vector<Output>& outputs, const at::Tensor& target,
                    std::span<const float> weights);

// What a user's loss seems to need, from its shape and its graph.
Combining CombiningOf(const Output& loss, int64_t rows);

// A user's loss, which is one number or one for each row.
LossSum OwnLoss(const Output& loss, Combining combining, std::span<const float> weights);

}  // namespace muster
