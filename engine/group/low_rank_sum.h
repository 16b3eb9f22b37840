#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ATen/core/Tensor.h"
#include "engine/api/collective.h"
#include "engine/group/low_rank_matrix.h"

namespace muster {

// Sums gradients by PowerSGD (Vogels, Karimireddy and Jaggi, 2019). For each large matrix M, which
// is the gradient plus the carried error, the members all-reduce P = M Q, make P orthonormal,
// all-reduce Q = M' P, and use P Q'. What that leaves out is carried to the next step. All members
// get identical bits, and everything but those matrices is summed exactly.
//
// The error is kept for each unit of the samples' weight, so a short batch gets no more than its
// share of it. It changes only in a step whose sums succeed and are finite. One thread at a time
// may call it. Calls throw as LibTorch's do.
class LowRankSum {
 public:
  LowRankSum(int rank, int threads) : rank_(rank), threads_(threads) {}

  // The floats that a member sends for `size` gradients.
  int64_t FloatsFor(int64_t size, const GradientLayout& layout) const;

  // Adds a part to this step's sum. Every step must have the same parts, in the same order. It
  // takes no memory of a device, so a backward pass that runs out of that never leaves it half
  // done.
  void Add(const at::Tensor& gradients, const GradientLayout& layout);
  bool has_begun() const { return !plain_.empty(); }
  // Replaces the parts by their approximate sums, and does what Collective::Sum does.
  absl::Status Finish(Collective& group, std::span<float> values, std::span<float> tally);

 private:
  // The floats that stand for a matrix.
  int64_t FactorFloats(const GradientMatrix& matrix) const;
  bool Pays(const GradientMatrix& matrix) const;
  // Makes the factors on the device of `like`, once the first step has shown the parts.
  void Prepare(const at::Tensor& like);
  // Makes the second all-reduce, and replaces the gradients by their approximations. `lefts` and
  // `of_errors` are the sums of P's two terms, on the host.
  absl::Status Approximate(Collective& group, const at::Tensor& lefts, const at::Tensor& of_errors,
                           float weight);
  // Sets the next step's Q from this one's, which it changes on the host.
  void StartFrom(const at::Tensor& rights);
  void Fill(float value) const;
  void ResetErrors();

  int rank_;
  int threads_;
  std::vector<LowRankMatrix> matrices_;
  size_t added_ = 0;               // How many of `matrices_` this step has.
  std::vector<at::Tensor> plain_;  // This step's gradients that are in none of them.
  // The next step's Q, and the error's term of its P. Both are on the gradients' device.
  Factors next_;
  at::Tensor noise_;  // Shaped as the Q, on the host, and equal on all members.
};

}  // namespace muster
