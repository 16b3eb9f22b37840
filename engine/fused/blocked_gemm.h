#pragma once

#include <cstdint>

#include "engine/fused/kernels/kernels.h"

// A cache-blocked matrix product (GEMM), for large matrices.
namespace muster {

// An operand of a product. Unlike a Matrix, it needs no alignment or padding.
struct Factor {
  const float* data = nullptr;
  int64_t stride = 0;
  bool transposed = false;  // Stored column by column.

  const float* At(int64_t row, int64_t column) const {
    return data + (transposed ? column * stride + row : row * stride + column);
  }
};

// c = a b + bias, where c is m by n, and b is k by n. None of m, n and k may be 0.
struct LargeGemmArgs {
  int64_t m = 0;
  int64_t n = 0;  // A multiple of kLineFloats.
  int64_t k = 0;
  Factor a;
  Factor b;
  const float* bias = nullptr;  // If present, a row that is added to each of c's.
  Matrix c;
};

// Does what Kernels::multiply does, for factors that outgrow the caches. The number of threads does
// not change any bit of the result.
void MultiplyInBlocks(const Kernels& kernels, const LargeGemmArgs& product, int threads);

}  // namespace muster
