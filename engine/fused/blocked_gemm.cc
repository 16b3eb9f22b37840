#include "engine/fused/blocked_gemm.h"

#include <algorithm>

#include "core/order/step_plan.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/run_tasks.h"

namespace muster {
namespace {

// A block of each factor stays in the second-level cache.
constexpr int64_t kBlockRows = 96;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockDepth = 256;

int Within(int64_t block, int64_t left) { return static_cast<int>(std::min(block, left)); }

Matrix CopyBlock(const float* from, int64_t stride, int rows, int width, float* buffer) {
  const Matrix to{buffer, StrideFor(width)};
  for (int row = 0; row < rows; ++row) std::copy_n(from + row * stride, width, to.Row(row));
  return to;
}

// Adds one block's partial product, which starts at index `depth` of k, to `rows` of the block of c
// that starts at `column`.
void MultiplyBlock(const Kernels& kernels, const LargeGemmArgs& whole, Range rows, int64_t column,
                   int64_t depth, GemmArgs block) {
  thread_local const FloatBuffer a_buffer(kBlockDepth * StrideFor(kBlockRows));
  for (int64_t row = rows.begin; row < rows.end; row += kBlockRows) {
    block.m = Within(kBlockRows, rows.end - row);
    block.a = whole.a.At(row, depth);
    block.a_stride = whole.a.stride;
    if (block.a_transposed) {
      const Matrix copy = CopyBlock(block.a, block.a_stride, block.k, block.m, a_buffer.data());
      block.a = copy.data;
      block.a_stride = copy.stride;
    }
    block.c = {whole.c.Row(row) + column, whole.c.stride};
    if (depth > 0) block.start = block.c;
    kernels.multiply(block);
  }
}

void MultiplyPart(const Kernels& kernels, const LargeGemmArgs& whole, Range rows, Range columns) {
  thread_local const FloatBuffer b_buffer(kBlockDepth * StrideFor(kBlockColumns));
  thread_local const FloatBuffer bias(kBlockColumns);
  GemmArgs block{.a_transposed = whole.a.transposed};
  for (int64_t column = columns.begin; column < columns.end; column += kBlockColumns) {
    block.n = Within(kBlockColumns, columns.end - column);
    if (whole.bias != nullptr) {
      std::copy_n(whole.bias + column, block.n, bias.data());
      block.start = {bias.data(), 0};
    }
    for (int64_t depth = 0; depth < whole.k; depth += kBlockDepth) {
      block.k = Within(kBlockDepth, whole.k - depth);
      const float* const b = whole.b.At(depth, column);
      if (whole.b.transposed) {
        block.b = {b_buffer.data(), StrideFor(block.n)};
        kernels.transpose(b, whole.b.stride, block.n, block.k, block.b);
      } else {
        block.b = CopyBlock(b, whole.b.stride, block.k, block.n, b_buffer.data());
      }
      MultiplyBlock(kernels, whole, rows, column, depth, block);
    }
  }
}

}  // namespace

void MultiplyInBlocks(const Kernels& kernels, const LargeGemmArgs& product, int threads) {
  constexpr int64_t kOperationsPerThread = 1 << 21;
  const auto team = static_cast<int>(std::clamp<int64_t>(
      product.m * product.n / (kOperationsPerThread / product.k + 1), 1, threads));
  RunTasks(team, [&](int part) {
    Range rows{0, product.m};
    Range lines{0, product.n / kLineFloats};
    Range& longer = product.m > product.n ? rows : lines;
    longer = longer.Part(part, team);
    MultiplyPart(kernels, product, rows, {lines.begin * kLineFloats, lines.end * kLineFloats});
  });
}

}  // namespace muster
