#include "engine/models/user/batch_coupling.h"

#include <cmath>
#include <utility>

#include "engine/api/dropout.h"
#include "engine/models/user/trial_batch.h"

namespace muster {
namespace {

constexpr int64_t kFirstRows = 2;

// Zeros and ones suit any type, as numbers, masks and indexes. With `others` of 1, all but the
// first rows are different.
Batch MixedBatch(const UserConfig& model, uint64_t others) {
  return TrialBatch(model, kCouplingRows, [others](int64_t row, int64_t place) {
    return static_cast<float>((Draw(0, place) + (row >= kFirstRows ? others : 0)) % 2);
  });
}

// Whether the first rows of two outputs differ by more than rounding.
bool Differ(const at::Tensor& a, const at::Tensor& b, int64_t rows) {
  const at::Tensor first = a.narrow(0, 0, rows);
  if (!first.sizes().slice(1).equals(b.sizes().slice(1))) return true;
  return first.sub(b.narrow(0, 0, rows)).abs().max().item<double>() >
         1e-6 + 1e-4 * first.abs().max().item<double>();
}

bool AddUp(double first, double second, double whole) {
  return !(std::abs(first + second - whole) > 1e-6 + 1e-4 * (std::abs(first) + std::abs(second)));
}

}  // namespace

bool CouplesRows(const UserConfig& model, UserPasses& passes, ResetModel reset) {
  const auto outputs = [&](uint64_t others, int64_t rows, uint64_t seed) {
    reset(seed);
    return passes.ValuesByRow(MixedBatch(model, others), {0, rows});
  };
  const at::Tensor whole = outputs(0, kCouplingRows, 0);
  if (!whole.defined()) return false;
  if (Differ(whole, outputs(1, kCouplingRows, 0), kFirstRows)) return true;
  // Random numbers depend on the batch's size too.
  return !Differ(whole, outputs(0, kCouplingRows, 1), kCouplingRows) &&
         Differ(whole, outputs(0, kFirstRows, 0), kFirstRows);
}

bool LossAddsUp(const UserConfig& model, UserPasses& passes, ResetModel reset) {
  for (const uint64_t others : {0, 1}) {
    const Batch batch = MixedBatch(model, others);
    const auto measure = [&](Range rows, uint64_t seed) {
      reset(seed);
      const LossSum loss = passes.Measure(batch, rows);
      return std::pair(loss.sum.defined() ? loss.sum.item<double>() : 0, loss.count);
    };
    const auto [sum, count] = measure({0, kCouplingRows}, 0);
    const auto [first_sum, first_count] = measure({0, kFirstRows}, 0);
    const auto [second_sum, second_count] = measure({kFirstRows, kCouplingRows}, 0);
    if (!AddUp(first_count, second_count, count)) return false;
    // The sums of a model that draws random numbers cannot be compared. A mean still shows by its
    // count that it is over the samples, but a sum has no count of its own.
    const bool random = std::abs(measure({0, kCouplingRows}, 1).first - sum) > 0;
    if (random ? passes.findings().combining == Combining::kSum
               : !AddUp(first_sum, second_sum, sum))
      return false;
  }
  return true;
}

}  // namespace muster
