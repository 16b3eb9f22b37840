#include "engine/group/low_rank_sum.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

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

// Sets `left`, the first of two terms, to an orthonormal basis of their sum, by Gram and Schmidt.
// A matrix that no member has a gradient for gets zeros, so that its parameter may stay unused.
void MakeBasis(std::span<float> terms, int rank, float weight) {
  const size_t size = terms.size() / 2;
  const std::span<float> left = terms.first(size);
  if (std::ranges::all_of(left, [](float value) { return value == 0; })) return;
  for (size_t i = 0; i < size; ++i) left[i] += weight * terms[size + i];
  const auto row = [&](size_t r) { return left.subspan(r * (size / rank), size / rank); };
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
    if (added_ == matrices_.size()) matrices_.emplace_back(rank_, threads_);
    matrices_[added_++].Take(gradients.as_strided({place.rows, place.columns}, {place.stride, 1},
                                                  gradients.storage_offset() + place.offset));
  }
  plain_.push_back(gradients.narrow(0, end, gradients.numel() - end));
}

void LowRankSum::Prepare() {
  int64_t right_floats = 0;
  for (const LowRankMatrix& matrix : matrices_) {
    left_floats_ += 2 * matrix.rows() * rank_;
    right_floats += matrix.columns() * rank_;
  }
  noise_ = at::empty({right_floats}, at::kFloat);
  for (uint64_t i = 0; float& value : FloatsOf(noise_))
    value = static_cast<float>(static_cast<int32_t>(Draw(0, i++))) * 0x1p-31F;
  starts_ = noise_.clone();
}

template <typename Visit>
void LowRankSum::ForMatrices(const at::Tensor& lefts, const at::Tensor& rights,
                             const Visit& visit) {
  int64_t left = 0;
  int64_t right = 0;
  for (LowRankMatrix& matrix : matrices_) {
    const at::Tensor terms = lefts.narrow(0, left, 2 * matrix.rows() * rank_).view({2, rank_, -1});
    const at::Tensor own = rights.narrow(0, right, matrix.columns() * rank_).view({rank_, -1});
    visit(matrix, terms, own);
    left += terms.numel();
    right += own.numel();
  }
}

at::Tensor LowRankSum::Project() {
  const at::Tensor lefts = plain_.front().new_empty({left_floats_});
  ForMatrices(lefts, starts_.to(lefts.device()),
              [](LowRankMatrix& matrix, const at::Tensor& terms, const at::Tensor& right) {
                matrix.ProjectRows(right, terms);
              });
  return at::cat({at::cat(plain_), lefts});
}

void LowRankSum::StartFrom(const at::Tensor& rights) {
  const std::span<float> starts = FloatsOf(starts_.copy_(rights));
  const std::span<const float> noise = FloatsOf(noise_);
  for (size_t at = 0; const LowRankMatrix& matrix : matrices_) {
    // A trace of noise keeps a row or a column that is zero now from staying so for ever.
    const float trace = 1e-3F / std::sqrt(static_cast<float>(matrix.columns()));
    for (int r = 0; r < rank_; ++r) {
      Normalize(starts.subspan(at, matrix.columns()), 0);
      for (int64_t j = 0; j < matrix.columns(); ++j, ++at) starts[at] += trace * noise[at];
    }
  }
}

absl::Status LowRankSum::Finish(Collective& group, std::span<float> values,
                                std::span<float> tally) {
  if (!starts_.defined()) Prepare();
  const at::Tensor first = Project();
  const std::vector<at::Tensor> plain = std::exchange(plain_, {});
  added_ = 0;
  group.BeginSum(first, {});
  MUSTER_RETURN_IF_ERROR(group.Sum(values, tally));
  int64_t at = 0;
  for (const at::Tensor& part : plain) at += part.copy_(first.narrow(0, at, part.numel())).numel();
  if (matrices_.empty()) return absl::OkStatus();

  const auto skip = [this](float mark) {
    for (const LowRankMatrix& matrix : matrices_) matrix.Fill(mark);
    return absl::OkStatus();
  };
  const float weight = tally[1];
  if (!(weight > 0)) return skip(0);
  const at::Tensor host = first.cpu();
  if (!std::isfinite(tally[0]) || !HasFiniteNorm(host)) return skip(NAN);

  const at::Tensor bases = host.narrow(0, at, left_floats_);
  ForMatrices(bases, starts_,
              [&](LowRankMatrix& /*matrix*/, const at::Tensor& terms, const at::Tensor& /*right*/) {
                MakeBasis(FloatsOf(terms), rank_, weight);
              });
  const at::Tensor lefts = bases.to(first.device());
  const at::Tensor rights = first.new_empty({starts_.numel()});
  ForMatrices(lefts, rights,
              [&](LowRankMatrix& matrix, const at::Tensor& terms, const at::Tensor& right) {
                matrix.ProjectColumns(terms[0], weight, right);
              });
  group.BeginSum(rights, {});
  MUSTER_RETURN_IF_ERROR(group.Sum({}, {}));
  const at::Tensor summed = rights.cpu();
  if (!HasFiniteNorm(summed)) return skip(NAN);

  ForMatrices(lefts, rights,
              [&](LowRankMatrix& matrix, const at::Tensor& terms, const at::Tensor& right) {
                matrix.Expand(terms[0], right, weight, 1 / static_cast<float>(group.size()));
              });
  StartFrom(summed);
  return absl::OkStatus();
}

}  // namespace muster
