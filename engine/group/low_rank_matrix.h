#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// The two factors of all the matrices of a LowRankSum, each kind end to end in a flat tensor.
struct Factors {
  at::Tensor lefts;
  at::Tensor rights;
};

// One matrix of a LowRankSum: its gradients, the error that it owns, and the three passes over
// them, which are the fused kernels' on the CPU and LibTorch's on a device. Calls throw as
// LibTorch's do.
class LowRankMatrix {
 public:
  // Its factors follow those of `before`, which is null for the first.
  LowRankMatrix(at::Tensor gradients, const LowRankMatrix* before, int rank, int threads);

  // Takes this step's gradients.
  void Take(const at::Tensor& gradients) { gradients_ = gradients; }
  // Makes an error of zeros. Call it before the first pass.
  void ResetError();
  void Fill(float value) const { gradients_.fill_(value); }

  // Its part of a flat tensor of factors, with a row for each rank.
  at::Tensor LeftOf(const at::Tensor& lefts) const;
  at::Tensor RightOf(const at::Tensor& rights) const;
  int64_t left_end() const { return left_ + rank_ * gradients_.size(0); }
  int64_t right_end() const { return right_ + rank_ * gradients_.size(1); }

  // These do what the kernels of their names do, with factors on the gradients' device.
  void ProjectRows(const Factors& factors) const;
  void ProjectColumns(const Factors& factors, float weight) const;
  // It also projects the rows of the new error, by `next`.
  void Expand(const Factors& factors, float weight, float share, const Factors& next) const;

 private:
  LowRankArgs ArgsFor(const Factors& factors) const;
  int64_t ErrorStride() const { return StrideFor(static_cast<int>(gradients_.size(1))); }

  int rank_;
  int threads_;
  int64_t left_;  // The offsets of its factors.
  int64_t right_;
  at::Tensor gradients_;
  FloatBuffer host_error_;
  at::Tensor error_;  // In place of `host_error_`, on a device.
};

}  // namespace muster
