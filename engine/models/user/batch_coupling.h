#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "engine/models/user/user_passes.h"

// Trials that find whether a user's model gives the same results on a batch's parts as on the whole
// batch. They use synthetic samples, and throw as LibTorch does.
namespace muster {

inline constexpr int64_t kCouplingRows = 6;  // The size of their batches.

// Comes before each pass. It must undo the last pass's changes to the buffers, and seed the model's
// random numbers.
using ResetModel = absl::FunctionRef<void(uint64_t seed)>;

// Whether the outputs of some samples change when the rest of their batch is replaced or removed.
bool CouplesRows(const UserConfig& model, UserPasses& passes, ResetModel reset);

// Whether the sums and counts of a batch's parts add up to those of the batch.
bool LossAddsUp(const UserConfig& model, UserPasses& passes, ResetModel reset);

}  // namespace muster
