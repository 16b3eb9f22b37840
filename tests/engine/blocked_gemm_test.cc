#include "engine/fused/blocked_gemm.h"

#include <algorithm>
#include <random>
#include <vector>

#include "engine/fused/float_buffer.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

// Small whole numbers, whose products and sums are exact.
std::vector<float> Wholes(int64_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 9) - 4;
  return values;
}

std::vector<float> MultiplyPlainly(const LargeGemmArgs& product) {
  std::vector<float> c;
  for (int64_t row = 0; row < product.m; ++row) {
    for (int64_t column = 0; column < product.n; ++column) {
      float sum = product.bias == nullptr ? 0 : product.bias[column];
      for (int64_t i = 0; i < product.k; ++i) {
        sum += *product.a.At(row, i) * *product.b.At(i, column);
      }
      c.push_back(sum);
    }
  }
  return c;
}

void CheckShape(int64_t m, int64_t n, int64_t k, bool a_transposed, bool b_transposed) {
  std::mt19937 random(1);
  const int64_t stride = std::max({m, n, k}) + 1;
  const std::vector<float> a = Wholes(stride * stride, random);
  const std::vector<float> b = Wholes(stride * stride, random);
  const std::vector<float> bias = Wholes(n, random);
  const FloatBuffer c(m * n);
  const LargeGemmArgs product{.m = m,
                              .n = n,
                              .k = k,
                              .a = {a.data(), stride, a_transposed},
                              .b = {b.data(), stride, b_transposed},
                              .bias = a_transposed ? nullptr : bias.data(),
                              .c = {c.data(), n}};
  const std::vector<float> expected = MultiplyPlainly(product);
  for (const Kernels& kernels : SupportedKernels()) {
    for (const int threads : {1, 3}) {
      std::fill_n(c.data(), m * n, 0.5F);
      MultiplyInBlocks(kernels, product, threads);
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), c.data()))
          << m << "x" << n << "x" << k << " on " << kernels.name << " and " << threads;
    }
  }
}

TEST(BlockedProductTest, IsExactAcrossTheEdgesOfBlocksInEveryLayout) {
  for (const bool a_transposed : {false, true}) {
    for (const bool b_transposed : {false, true}) {
      CheckShape(1, 16, 1, a_transposed, b_transposed);
      CheckShape(97, 272, 259, a_transposed, b_transposed);
      CheckShape(301, 32, 513, a_transposed, b_transposed);
    }
  }
}

}  // namespace
}  // namespace muster
