#include "engine/group/low_rank_matrix.h"

#include <utility>

#include "ATen/ops/from_blob.h"
#include "engine/fused/parallel.h"

namespace muster {

void LowRankMatrix::Take(at::Tensor gradients) {
  gradients_ = std::move(gradients);
  if (error_.defined()) return;
  if (gradients_.is_cpu()) {
    host_error_ = FloatBuffer(gradients_.numel());
    error_ = at::from_blob(host_error_.data(), gradients_.sizes(), at::kFloat);
  } else {
    error_ = gradients_.new_zeros(gradients_.sizes());
  }
}

LowRankArgs LowRankMatrix::ArgsFor(const at::Tensor& left, const at::Tensor& right) const {
  const auto matrix = [](const at::Tensor& tensor) {
    return Matrix{tensor.data_ptr<float>(), tensor.stride(0)};
  };
  return {.rows = rows(),
          .columns = columns(),
          .rank = rank_,
          .gradients = matrix(gradients_),
          .error = matrix(error_),
          .left = matrix(left),
          .left_of_error = {left.data_ptr<float>() + left.numel(), rows()},
          .right = matrix(right)};
}

void LowRankMatrix::ProjectRows(const at::Tensor& right, const at::Tensor& terms) const {
  if (gradients_.is_cpu()) return ProjectRowsInParallel(ArgsFor(terms[0], right), threads_);
  terms[0].copy_(right.mm(gradients_.t()));
  terms[1].copy_(right.mm(error_.t()));
}

void LowRankMatrix::ProjectColumns(const at::Tensor& left, float weight,
                                   const at::Tensor& right) const {
  if (!gradients_.is_cpu()) {
    right.copy_(left.mm(gradients_).add(left.mm(error_), weight));
    return;
  }
  LowRankArgs args = ArgsFor(left, right.zero_());
  args.weight = weight;
  ProjectColumnsInParallel(args, threads_);
}

void LowRankMatrix::Expand(const at::Tensor& left, const at::Tensor& right, float weight,
                           float share) const {
  if (gradients_.is_cpu()) {
    LowRankArgs args = ArgsFor(left, right);
    args.weight = weight;
    args.share = share;
    return ExpandInParallel(args, threads_);
  }
  error_.add_(gradients_, 1 / weight);
  gradients_.zero_();
  // A matrix product would round as each model of GPU pleases, and drive the members apart.
  for (int r = 0; r < rank_; ++r) gradients_.addcmul_(left[r].unsqueeze(1), right[r]);
  error_.sub_(gradients_, share / weight);
}

}  // namespace muster
