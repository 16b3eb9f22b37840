#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/api/collective.h"
#include "engine/api/engine.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// The slots that a batch looks up in the table of embeddings. -1 is none.
struct UsedSlots {
  const int32_t* first;
  int columns;
  int stride;  // From one sample to the next.
};

// The rows of a table of embeddings that may have a gradient in the current step. Working on those
// alone, a step costs the same however many categories there are. Each pointer below is to a table,
// which has kEmbeddingSize floats for each slot. One thread at a time.
class EmbeddingRows {
 public:
  EmbeddingRows(int64_t slots, const Kernels& kernels);

  void Add(UsedSlots used, int64_t samples);
  // For gradients that came from elsewhere.
  void AddAll();
  void Forget();

  // Adds the rows of `from` to those of `to`, and clears them.
  void Drain(float* from, float* to) const;
  // Sums `flat`, which ends with the table's gradients, and `tally` over the group.
  absl::Status Reduce(Collective& group, std::span<float> flat, std::span<float> tally);
  // Call it before Optimize, once the gradients are whole.
  double SumOfSquares(const float* gradients);
  // Steps the rows that have a gradient, and clears that.
  void Optimize(const OptimizerConfig& optimizer, const Update& update, float gradient_scale,
                const Stretch& table);

 private:
  void Add(int32_t slot);

  const Kernels& kernels_;
  std::vector<uint8_t> listed_;  // For each slot.
  std::vector<int32_t> rows_;
  FloatBuffer packed_;  // Some rows of the weights, the gradients and both moments.
  std::vector<float> exchanged_;
};

}  // namespace muster
