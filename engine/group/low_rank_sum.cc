#include "engine/group/low_rank_sum.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "ATen/ops/cat.h"
#include "ATen/ops/empty.h"
#include "core/base/hash.h"
#include "core/base/status.h"

namespace muster {
namespace {

// The arithmetic here is plain and in one order, so that all members round alike.

std::span<float> FloatsOf(const at::Tensor& host) {
  return {host.data_ptr<float>(), static_cast<size_t>(host.numel())};
}

double Dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

// An engine takes gradients for finite only if their squared norm is.
bool HasFiniteNorm(const at::Tensor& host) { return Dot(FloatsOf(host), FloatsOf(host)) < FLT_MAX; }

// Scales `row` to a length of 1, or to zeros if its square is at most `least`.
void Normalize(std::span<float> row, double least) {
  const double square = Dot(row, row);
  const double scale = square > least ? 1 / std::sqrt(square) : 0;
  for (float& value : row) value = static_cast<float>(value * scale);
}

// Sets `left` to an orthonormal basis of its sum with the error's term, by Gram and Schmidt. A
// matrix that no member has a gradient for gets zeros, so that its parameter may stay unused.
void MakeBasis(std::span<float> left, std::span<const float> of_error, int rank, float weight) {
  if (std::ranges::all_of(left, [](float value) { return value == 0; })) return;
  for (size_t i = 0; i < left.size(); ++i) left[i] += weight * of_error[i];
  const size_t size = left.size() / rank;
  const auto row = [&](size_t r) { return left.subspan(r * size, size); };
  for (int r = 0; r < rank; ++r) {
    const std::span<float> own = row(r);
    const double square = Dot(own, own);
    for (int before = 0; before < r; ++before) {
      const std::span<const float> other = row(before);
      const double overlap = Dot(own, other);
      for (size_t i = 0; i < own.size(); ++i) own[i] -= static_cast<float>(overlap * other[i]);
    }
    Normalize(own, 1e-8 * square);  // Any less is mostly rounding.
  }
}

}  // namespace

int64_t LowRankSum::FactorFloats(const GradientMatrix& matrix) const {
  return rank_ * (2 * matrix.rows + matrix.columns);
}

bool LowRankSum::Pays(const GradientMatrix& matrix) const {
  return matrix.rows > 0 && 2 * FactorFloats(matrix) <= matrix.rows * matrix.columns;
}

int64_t LowRankSum::FloatsFor(int64_t size, const GradientLayout& layout) const {
  for (const GradientMatrix& matrix : layout.matrices) {
    if (Pays(matrix)) size += FactorFloats(matrix) - (matrix.end() - matrix.offset);
  }
  return size;
}

void LowRankSum::Add(const at::Tensor& gradients, const GradientLayout& layout) {
  int64_t end = 0;
  for (const GradientMatrix& place : layout.matrices) {
    if (!Pays(place)) continue;
    plain_.push_back(gradients.narrow(0, end, place.offset - end));
    end = place.end();
    const at::Tensor own = gradients.as_strided({place.rows, place.columns}, {place.stride, 1},
                                                gradients.storage_offset() + place.offset);
    if (added_ == matrices_.size()) {
      LowRankMatrix next(own, added_ == 0 ? nullptr : &matrices_.back(), rank_, threads_);
      matrices_.push_back(std::move(next));
    }
    matrices_[added_++].Take(own);
  }
  plain_.push_back(gradients.narrow(0, end, gradients.numel() - end));
}

void LowRankSum::Prepare(const at::Tensor& like) {
  noise_ = at::empty({matrices_.empty() ? 0 : matrices_.back().right_end()}, at::kFloat);
  for (uint64_t i = 0; float& value : FloatsOf(noise_))
    value = static_cast<float>(static_cast<int32_t>(Draw(0, i++))) * 0x1p-31F;
  next_ = {like.new_empty({matrices_.empty() ? 0 : matrices_.back().left_end()}),
           like.new_empty(noise_.sizes()).copy_(noise_)};
  ResetErrors();
}

void LowRankSum::ResetErrors() {
  for (LowRankMatrix& matrix : matrices_) matrix.ResetError();
  next_.lefts.zero_();
}

void LowRankSum::StartFrom(const at::Tensor& rights) {
  for (const LowRankMatrix& matrix : matrices_) {
    for (int r = 0; r < rank_; ++r) {
      const std::span<float> row = FloatsOf(matrix.RightOf(rights)[r]);
      const std::span<const float> noise = FloatsOf(matrix.RightOf(noise_)[r]);
      Normalize(row, 0);
      // A trace of noise keeps a row or a column that is zero now from staying so for ever.
      const float trace = 1e-3F / std::sqrt(static_cast<float>(row.size()));
      for (size_t j = 0; j < row.size(); ++j) row[j] += trace * noise[j];
    }
  }
  next_.rights.copy_(rights);
}

void LowRankSum::Fill(float value) const {
  for (const LowRankMatrix& matrix : matrices_) matrix.Fill(value);
}

absl::Status LowRankSum::Finish(Collective& group, std::span<float> values,
                                std::span<float> tally) {
  const std::vector<at::Tensor> plain = std::exchange(plain_, {});
  added_ = 0;
  if (!noise_.defined()) Prepare(plain.front());
  // What is known already travels while the gradients are projected.
  const at::Tensor known = at::cat({next_.lefts, at::cat(plain)});
  group.BeginSum(known, {.at_once = true});
  const at::Tensor lefts = known.new_empty(next_.lefts.sizes());
  for (const LowRankMatrix& matrix : matrices_) matrix.ProjectRows({lefts, next_.rights});
  group.BeginSum(lefts, {});
  MUSTER_RETURN_IF_ERROR(group.Sum(values, tally));
  for (int64_t at = lefts.numel(); const at::Tensor& part : plain)
    at += part.copy_(known.narrow(0, at, part.numel())).numel();
  if (matrices_.empty()) return absl::OkStatus();

  const float weight = tally[1];
  const at::Tensor host_known = known.cpu();
  const at::Tensor host_lefts = lefts.cpu();
  if (weight > 0 && std::isfinite(tally[0]) && HasFiniteNorm(host_lefts) &&
      HasFiniteNorm(host_known.narrow(0, lefts.numel(), known.numel() - lefts.numel()))) {
    return Approximate(group, host_lefts, host_known, weight);
  }
  Fill(weight > 0 ? NAN : 0);  // The step is skipped.
  return absl::OkStatus();
}

absl::Status LowRankSum::Approximate(Collective& group, const at::Tensor& lefts,
                                     const at::Tensor& of_errors, float weight) {
  for (const LowRankMatrix& matrix : matrices_)
    MakeBasis(FloatsOf(matrix.LeftOf(lefts)), FloatsOf(matrix.LeftOf(of_errors)), rank_, weight);
  const Factors factors{lefts.to(next_.lefts.device()), next_.rights.new_zeros(noise_.sizes())};
  for (const LowRankMatrix& matrix : matrices_) matrix.ProjectColumns(factors, weight);
  group.BeginSum(factors.rights, {});
  // A sum on a device counts only once all members have summed something on the host after it.
  float nothing = 0;
  MUSTER_RETURN_IF_ERROR(group.Sum({&nothing, 1}, {}));
  const at::Tensor rights = noise_.new_empty(noise_.sizes()).copy_(factors.rights);
  if (!HasFiniteNorm(rights)) {
    Fill(NAN);
    ResetErrors();  // They may be what overflowed, and would then stop every later step.
    return absl::OkStatus();
  }
  StartFrom(rights);
  const float share = 1 / static_cast<float>(group.size());
  for (const LowRankMatrix& matrix : matrices_) matrix.Expand(factors, weight, share, next_);
  return absl::OkStatus();
}

}  // namespace muster
