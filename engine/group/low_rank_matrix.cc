#include "engine/group/low_rank_matrix.h"

#include <utility>

#include "engine/fused/parallel.h"

namespace muster {

LowRankMatrix::LowRankMatrix(at::Tensor gradients, const LowRankMatrix* before, int rank,
                             int threads)
    : rank_(rank),
      threads_(threads),
      left_(before == nullptr ? 0 : before->left_end()),
      right_(before == nullptr ? 0 : before->right_end()),
      gradients_(std::move(gradients)) {}

void LowRankMatrix::ResetError() {
  if (gradients_.is_cpu()) {
    host_error_ = FloatBuffer(gradients_.size(0) * ErrorStride());
  } else {
    error_ = gradients_.new_zeros(gradients_.sizes());
  }
}

at::Tensor LowRankMatrix::LeftOf(const at::Tensor& lefts) const {
  return lefts.narrow(0, left_, left_end() - left_).view({rank_, -1});
}

at::Tensor LowRankMatrix::RightOf(const at::Tensor& rights) const {
  return rights.narrow(0, right_, right_end() - right_).view({rank_, -1});
}

LowRankArgs LowRankMatrix::ArgsFor(const Factors& factors) const {
  const int64_t rows = gradients_.size(0);
  const int64_t columns = gradients_.size(1);
  return {.rows = rows,
          .columns = columns,
          .rank = rank_,
          .gradients = {gradients_.data_ptr<float>(), gradients_.stride(0)},
          .error = {host_error_.data(), ErrorStride()},
          .left = {factors.lefts.data_ptr<float>() + left_, rows},
          .right = {factors.rights.data_ptr<float>() + right_, columns}};
}

void LowRankMatrix::ProjectRows(const Factors& factors) const {
  if (gradients_.is_cpu()) return ProjectRowsInParallel(ArgsFor(factors), threads_);
  LeftOf(factors.lefts).copy_(RightOf(factors.rights).mm(gradients_.t()));
}

void LowRankMatrix::ProjectColumns(const Factors& factors, float weight) const {
  if (gradients_.is_cpu()) {
    LowRankArgs args = ArgsFor(factors);
    args.weight = weight;
    return ProjectColumnsInParallel(args, threads_);
  }
  const at::Tensor left = LeftOf(factors.lefts);
  RightOf(factors.rights).add_(left.mm(gradients_)).add_(left.mm(error_), weight);
}

void LowRankMatrix::Expand(const Factors& factors, float weight, float share,
                           const Factors& next) const {
  if (gradients_.is_cpu()) {
    LowRankArgs args = ArgsFor(factors);
    args.weight = weight;
    args.share = share;
    LowRankArgs of_error = ArgsFor(next);
    of_error.gradients = of_error.error;
    return ExpandInParallel(args, of_error, threads_);
  }
  error_.add_(gradients_, 1 / weight);
  gradients_.zero_();
  // A matrix product would round as each model of GPU pleases, and drive the members apart.
  for (int r = 0; r < rank_; ++r)
    gradients_.addcmul_(LeftOf(factors.lefts)[r].unsqueeze(1), RightOf(factors.rights)[r]);
  error_.sub_(gradients_, share / weight);
  LeftOf(next.lefts).copy_(RightOf(next.rights).mm(error_.t()));
}

}  // namespace muster
