#include "engine/fused/parallel.h"

#include <algorithm>

#include "core/base/range.h"
#include "engine/fused/run_tasks.h"

namespace muster {
namespace {

constexpr int64_t kFloatsPerThread = 1 << 16;

// Cuts `count` places into parts of whole cache lines, none empty, and calls `task` on each.
// `paying` is the most threads that the work would repay.
template <typename Task>
void InParts(int64_t count, int64_t paying, int threads, const Task& task) {
  const auto team =
      static_cast<int>(std::clamp<int64_t>(std::min(paying, count / kLineFloats), 1, threads));
  RunTasks(team, [&](int part) { task(LinesPart(count, part, team)); });
}

LowRankArgs RowsOf(LowRankArgs matrix, Range rows) {
  matrix.rows = rows.size();
  matrix.gradients.data = matrix.gradients.Row(rows.begin);
  matrix.error.data = matrix.error.Row(rows.begin);
  matrix.left.data += rows.begin;
  return matrix;
}

int64_t PayingThreads(const LowRankArgs& matrix) {
  return matrix.rows * matrix.columns / kFloatsPerThread;
}

}  // namespace

void MultiplyInParallel(const Kernels& kernels, const GemmArgs& product, int threads) {
  constexpr int64_t kOperationsPerThread = 1 << 21;
  const int64_t paying = int64_t{product.m} * product.n / (kOperationsPerThread / product.k + 1);
  InParts(std::max(product.m, product.n), paying, threads, [&](Range range) {
    GemmArgs part = product;
    if (product.m > product.n) {
      part.m = static_cast<int>(range.size());
      part.a += range.begin * (part.a_transposed ? 1 : part.a_stride);
      part.c.data = part.c.Row(range.begin);
      part.start.data = part.start.Row(range.begin);
    } else {
      part.n = static_cast<int>(range.size());
      part.b.data += range.begin * (part.b_transposed ? part.b.stride : 1);
      part.c.data += range.begin;
      if (part.start.data != nullptr) part.start.data += range.begin;
    }
    kernels.multiply(part);
  });
}

void StepOptimizerInParallel(const StepArgs& step, float gradient_scale, const FlatSpan& stretch,
                             int threads) {
  InParts(stretch.size, stretch.size / kFloatsPerThread, threads, [&](Range part) {
    SupportedKernels().front().optimize(
        step, gradient_scale,
        {part.size(), stretch.weights + part.begin, stretch.gradients + part.begin,
         stretch.first_moment + part.begin, stretch.second_moment + part.begin});
  });
}

void ProjectRowsInParallel(const LowRankArgs& matrix, int threads) {
  InParts(matrix.rows, PayingThreads(matrix), threads,
          [&](Range rows) { SupportedKernels().front().project_rows(RowsOf(matrix, rows)); });
}

void ProjectColumnsInParallel(const LowRankArgs& matrix, int threads) {
  InParts(matrix.columns, PayingThreads(matrix), threads, [&](Range columns) {
    LowRankArgs part = matrix;
    part.columns = columns.size();
    for (Matrix* whole : {&part.gradients, &part.error, &part.right}) whole->data += columns.begin;
    SupportedKernels().front().project_columns(part);
  });
}

void ExpandInParallel(const LowRankArgs& matrix, const LowRankArgs& next, int threads) {
  constexpr int64_t kRowsInCache = 8;
  const Kernels& kernels = SupportedKernels().front();
  InParts(matrix.rows, PayingThreads(matrix), threads, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; row += kRowsInCache) {
      const Range some = {row, std::min(rows.end, row + kRowsInCache)};
      kernels.expand(RowsOf(matrix, some));
      kernels.project_rows(RowsOf(next, some));
    }
  });
}

}  // namespace muster
