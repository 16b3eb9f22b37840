#include "engine/fused/parallel.h"

#include <algorithm>

#include "core/base/range.h"
#include "engine/fused/run_tasks.h"

namespace muster {
namespace {

constexpr int64_t kFloatsPerThread = 1 << 16;

// Cuts `count` places into parts of whole cache lines, and calls `task` on each. There are as many
// as `paying` and `threads` allow.
template <typename Task>
void InParts(int64_t count, int64_t paying, int threads, const Task& task) {
  const auto team = static_cast<int>(std::clamp<int64_t>(paying, 1, threads));
  RunTasks(team, [&](int part) { task(LinesPart(count, part, team)); });
}

void ByRows(void (*kernel)(const LowRankArgs&), const LowRankArgs& matrix, int threads) {
  InParts(matrix.rows, matrix.rows * matrix.columns / kFloatsPerThread, threads, [&](Range rows) {
    LowRankArgs part = matrix;
    part.rows = rows.size();
    for (Matrix* whole : {&part.gradients, &part.error}) whole->data = whole->Row(rows.begin);
    for (Matrix* whole : {&part.left, &part.left_of_error}) whole->data += rows.begin;
    kernel(part);
  });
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
  ByRows(SupportedKernels().front().project_rows, matrix, threads);
}

void ProjectColumnsInParallel(const LowRankArgs& matrix, int threads) {
  const int64_t paying = matrix.rows * matrix.columns / kFloatsPerThread;
  InParts(matrix.columns, paying, threads, [&](Range columns) {
    LowRankArgs part = matrix;
    part.columns = columns.size();
    for (Matrix* whole : {&part.gradients, &part.error, &part.right}) whole->data += columns.begin;
    SupportedKernels().front().project_columns(part);
  });
}

void ExpandInParallel(const LowRankArgs& matrix, int threads) {
  ByRows(SupportedKernels().front().expand, matrix, threads);
}

}  // namespace muster
