#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/api/collective.h"
#include "engine/api/engine.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"

// Sparse gradients and sparse optimizer steps for a table of embeddings.
namespace muster {

// The slots that a batch looks up in the table of embeddings. A slot of -1 looks up nothing.
struct UsedSlots {
  const int32_t* first;
  int columns;
  int stride;  // The distance from one sample's slots to the next's.
};

// Lists the rows of a table of embeddings that may have a gradient in the current step. A step
// works on those rows alone, so its cost does not grow with the number of categories. The caller
// owns the tables that the methods take, which have kEmbeddingSize floats for each slot. One thread
// at a time may call it.
class EmbeddingRows {
 public:
  EmbeddingRows(int64_t slots, const Kernels& kernels);

  void Add(UsedSlots used, int64_t samples);
  // Lists every row, for gradients whose rows are not known, such as imported ones.
  void AddAll();
  // Empties the list.
  void Forget();

  // Adds the listed rows of `from` to those of `to`, and clears them in `from`.
  void Drain(float* from, float* to) const;
  // Sums the table's gradients and `tally` over the group, and ends the sums that it has begun.
  absl::Status Reduce(Collective& group, float* gradients, std::span<float> tally);
  // Returns the gradients' squared norm, and unlists the rows whose gradient is zero. Call it
  // before Optimize, once the gradients are complete.
  double SumOfSquares(const float* gradients);
  // Steps the optimizer on the listed rows, clears their gradients, and empties the list.
  void Optimize(const StepArgs& step, float gradient_scale, const FlatSpan& table);

 private:
  void Add(int32_t slot);

  const Kernels& kernels_;
  std::vector<uint8_t> listed_;  // For each slot, whether it is in `rows_`.
  std::vector<int32_t> rows_;
  FloatBuffer packed_;  // Some rows of the weights, gradients and moments, side by side.
  std::vector<float> exchanged_;
};

}  // namespace muster
