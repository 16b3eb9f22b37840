#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// One matrix of a LowRankSum: its gradients, the error that it owns, and the three passes over
// them, which are the fused kernels' on the CPU and LibTorch's on a device. A factor is dense, on
// the gradients' device, and has a row for each rank. Calls throw as LibTorch's do.
class LowRankMatrix {
 public:
  LowRankMatrix(int rank, int threads) : rank_(rank), threads_(threads) {}

  // Takes this step's gradients.
  void Take(at::Tensor gradients);
  int64_t rows() const { return gradients_.size(0); }
  int64_t columns() const { return gradients_.size(1); }

  // These do what the kernels of their names do. `terms` gets `left` and then `left_of_error`, and
  // ProjectColumns sets `right`.
  void ProjectRows(const at::Tensor& right, const at::Tensor& terms) const;
  void ProjectColumns(const at::Tensor& left, float weight, const at::Tensor& right) const;
  void Expand(const at::Tensor& left, const at::Tensor& right, float weight, float share) const;

  void Fill(float value) const { gradients_.fill_(value); }

 private:
  LowRankArgs ArgsFor(const at::Tensor& left, const at::Tensor& right) const;

  int rank_;
  int threads_;
  at::Tensor gradients_;
  FloatBuffer host_error_;
  at::Tensor error_;
};

}  // namespace muster
