#include "engine/fused/embedding_rows.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/data/schema.h"

namespace muster {
namespace {

constexpr int64_t kWidth = kEmbeddingSize;
constexpr int64_t kPackedRows = 64;
// A table with fewer slots is all-reduced whole, which saves a second exchange.
constexpr size_t kLeastGatheredSlots = 4096;

}  // namespace

EmbeddingRows::EmbeddingRows(int64_t slots, const Kernels& kernels)
    : kernels_(kernels), listed_(slots), packed_(kPackedRows * kWidth * int64_t{kSlots}) {
  rows_.reserve(slots);
}

void EmbeddingRows::Add(int32_t slot) {
  if (slot >= 0 && std::exchange(listed_[slot], 1) == 0) rows_.push_back(slot);
}

void EmbeddingRows::Add(UsedSlots used, int64_t samples) {
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int c = 0; c < used.columns; ++c) Add(used.first[sample * used.stride + c]);
  }
}

void EmbeddingRows::AddAll() {
  std::ranges::fill(listed_, 1);
  rows_.resize(listed_.size());
  std::iota(rows_.begin(), rows_.end(), 0);
}

void EmbeddingRows::Forget() {
  for (const int32_t row : rows_) listed_[row] = 0;
  rows_.clear();
}

void EmbeddingRows::Drain(float* from, float* to) const {
  for (const int32_t row : rows_) kernels_.drain(from + row * kWidth, to + row * kWidth, kWidth);
}

absl::Status EmbeddingRows::Reduce(Collective& group, float* gradients, std::span<float> tally) {
  const std::span table(gradients, listed_.size() * kWidth);
  if (group.size() == 1) return group.Sum(table, tally);
  if (listed_.size() < kLeastGatheredSlots) {
    AddAll();
    return group.Sum(table, tally);
  }
  // The members' counts of rows travel with the other gradients. Counts and slots are below 2^24,
  // and so exact as floats.
  exchanged_.assign(tally.begin(), tally.end());
  exchanged_.resize(tally.size() + group.size());
  exchanged_[tally.size() + group.rank()] = static_cast<float>(rows_.size());
  MUSTER_RETURN_IF_ERROR(group.Sum({}, exchanged_));
  std::copy_n(exchanged_.begin(), tally.size(), tally.begin());
  const auto counts = std::span(exchanged_).last(group.size());
  const auto rows_before = [&](int rank) {
    return std::llround(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
  };
  const int64_t own = rows_before(group.rank());
  const int64_t all = rows_before(group.size());
  if (all == 0) return absl::OkStatus();

  // Each member fills its own part with its slots and their gradients, so a sum gathers them all.
  exchanged_.assign(all * (1 + kWidth), 0);
  for (float* out = exchanged_.data() + own * (1 + kWidth); const int32_t row : rows_) {
    *out++ = static_cast<float>(row);
    out = std::copy_n(&table[row * kWidth], kWidth, out);
    std::fill_n(&table[row * kWidth], kWidth, 0);
  }
  MUSTER_RETURN_IF_ERROR(group.Sum(std::span(exchanged_), {}));
  for (auto next = exchanged_.begin(); next != exchanged_.end();) {
    const auto row = static_cast<int32_t>(*next++);
    Add(row);
    for (float& gradient : table.subspan(row * kWidth, kWidth)) gradient += *next++;
  }
  return absl::OkStatus();
}

double EmbeddingRows::SumOfSquares(const float* gradients) {
  std::erase_if(rows_, [&](int32_t row) {
    const bool zero = std::all_of(gradients + row * kWidth, gradients + (row + 1) * kWidth,
                                  [](float gradient) { return gradient == 0; });
    if (zero) listed_[row] = 0;
    return zero;
  });
  std::ranges::sort(rows_);  // So that all members round alike.
  double sum = 0;
  for (const int32_t row : rows_) sum += kernels_.sum_of_squares(gradients + row * kWidth, kWidth);
  return sum;
}

void EmbeddingRows::Optimize(const StepArgs& step, float gradient_scale, const FlatSpan& table) {
  const std::array tables = {table.weights, table.gradients, table.first_moment,
                             table.second_moment};
  const auto packed = [this](size_t slot) { return packed_.data() + slot * kPackedRows * kWidth; };
  for (std::span<const int32_t> rest = rows_; !rest.empty();) {
    const auto some = rest.first(std::min<size_t>(rest.size(), kPackedRows));
    rest = rest.subspan(some.size());
    const auto for_each = [&](const auto& visit) {
      for (size_t slot = 0; slot < kSlots; ++slot) {
        for (float* own = packed(slot); const int32_t row : some) {
          visit(tables.at(slot) + row * kWidth, std::exchange(own, own + kWidth));
        }
      }
    };
    for_each([](const float* row, float* own) { std::copy_n(row, kWidth, own); });
    kernels_.optimize(step, gradient_scale,
                      {std::ssize(some) * kWidth, packed(0), packed(1), packed(2), packed(3)});
    for_each([](float* row, const float* own) { std::copy_n(own, kWidth, row); });
  }
  Forget();
}

}  // namespace muster
