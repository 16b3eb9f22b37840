// Holds the matrix product to plain loops, in both precisions and on each instruction set.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/parallel.h"
#include "engine/torch/kernel_choice.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

using Finish = GemmArgs::Finish;
using Multiplier = std::function<void(const GemmArgs&)>;

// To the nearest of bf16's 8 significant bits, and to the even one from halfway.
double RoundedToBf16(float value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, 8)), exponent - 8);
}

// A product of random factors, whose start or gate is c itself, and what it should give.
class Product {
 public:
  explicit Product(const GemmArgs& shape)
      : args_(shape),
        stride_(WholeLines(std::max({shape.m, shape.n, shape.k}))),
        a_(Random(shape.a_transposed ? shape.k : shape.m, shape.a_transposed ? shape.m : shape.k)),
        b_(Random(shape.b_transposed ? shape.n : shape.k, shape.b_transposed ? shape.k : shape.n)),
        before_(Random(shape.m, shape.n)),
        c_(shape.m * stride_) {
    args_.a = a_.data();
    args_.a_stride = stride_;
    args_.b = {b_.data(), stride_};
    args_.c = {c_.data(), stride_};
    (gated() ? args_.gate : args_.start) = args_.c;
    const bool rounds = shape.precision == Precision::kBf16 &&
                        std::min({shape.m, shape.n, shape.k}) >= GemmArgs::kLeastBf16Side;
    const std::vector<double> a = ByK(a_, shape.m, shape.a_transposed, rounds);
    const std::vector<double> b = ByK(b_, shape.n, !shape.b_transposed, rounds);
    for (int64_t row = 0; row < shape.m; ++row) {
      for (int64_t column = 0; column < shape.n; ++column) {
        const double* left = a.data() + row * shape.k;
        const double* right = b.data() + column * shape.k;
        double sum = 0;
        for (int i = 0; i < shape.k; ++i) sum += left[i] * right[i];
        expected_.push_back(Finished(sum, before_[row * stride_ + column]));
      }
    }
  }

  // Returns c.
  std::vector<float> Check(const Multiplier& multiply) const {
    std::ranges::copy(before_, c_.data());
    multiply(args_);
    std::vector<float> c;
    double worst = 0;
    for (int row = 0; row < args_.m; ++row)
      c.insert(c.end(), args_.c.Row(row), args_.c.Row(row) + args_.n);
    for (size_t i = 0; i < c.size(); ++i)
      worst = std::isnan(c[i]) ? HUGE_VAL : std::max(worst, std::abs(c[i] - expected_[i]));
    // One factor that is rounded the wrong way is off by a thousand times as much.
    EXPECT_LE(worst, 3e-6 * std::sqrt(args_.k + 1.0))
        << args_.m << "x" << args_.n << "x" << args_.k << ", transposed " << args_.a_transposed
        << args_.b_transposed << ", finish " << static_cast<int>(args_.finish);
    return c;
  }

 private:
  bool gated() const {
    return args_.finish == Finish::kWherePositive || args_.finish == Finish::kTimesGate;
  }

  double Finished(double sum, float before) const {
    if (args_.finish == Finish::kWherePositive) return before > 0 ? sum : 0;
    if (args_.finish == Finish::kTimesGate) return sum * before;
    return args_.finish == Finish::kRelu ? std::max(0.0, before + sum) : before + sum;
  }

  // The padding is NaN, which must reach no result.
  std::vector<float> Random(int rows, int width) {
    std::vector<float> values(rows * stride_, NAN);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (int row = 0; row < rows; ++row)
      std::generate_n(&values[row * stride_], width, [&] { return uniform(random_); });
    return values;
  }

  std::vector<double> ByK(const std::vector<float>& factor, int count, bool k_runs_down,
                          bool rounds) const {
    std::vector<double> values;
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t i = 0; i < args_.k; ++i) {
        const float value = factor[k_runs_down ? i * stride_ + other : other * stride_ + i];
        values.push_back(rounds ? RoundedToBf16(value) : value);
      }
    }
    return values;
  }

  std::mt19937 random_{1};
  GemmArgs args_;
  int64_t stride_;
  std::vector<float> a_;
  std::vector<float> b_;
  std::vector<float> before_;
  FloatBuffer c_;
  std::vector<double> expected_;
};

// Around the edges of vectors, tiles, pairs and blocks, in every layout and with each finish.
void CheckShapes(Precision precision, const std::vector<Multiplier>& multipliers) {
  constexpr std::array<std::array<int, 3>, 13> kShapes = {{{1, 1, 1},
                                                           {288, 2, 35},
                                                           {288, 2, 35},
                                                           {35, 7, 300},
                                                           {64, 8, 5},
                                                           {7, 80, 0},
                                                           {8, 17, 3},
                                                           {23, 65, 40},
                                                           {25, 24, 33},
                                                           {31, 77, 67},
                                                           {271, 30, 257},
                                                           {26, 531, 521},
                                                           {270, 520, 25}}};
  for (int turn = 0; const auto& [m, n, k] : kShapes) {
    for (int layout = 0; layout < 4; ++layout) {
      const Product product(
          {.m = m,
           .n = n,
           .k = k,
           .a_transposed = layout % 2 == 1,
           .b_transposed = layout >= 2,
           .finish = static_cast<Finish>(n <= 8 && turn != 1 ? 0 : (turn + layout) % 4),
           .precision = precision});
      for (const Multiplier& multiply : multipliers) product.Check(multiply);
    }
    ++turn;
  }
}

std::vector<Multiplier> EachInstructionSet() {
  std::vector<Multiplier> multipliers;
  for (const Kernels& kernels : SupportedKernels()) multipliers.emplace_back(kernels.multiply);
  return multipliers;
}

TEST(GemmTest, Float32MatchesPlainLoops) { CheckShapes(Precision::kFloat32, EachInstructionSet()); }

TEST(GemmTest, Bf16RoundsItsFactorsToTheNearestAndNothingElse) {
  std::vector<Multiplier> multipliers = EachInstructionSet();
  if (__builtin_cpu_supports("avx512bf16")) multipliers.emplace_back(MultiplyWithOneDnn);
  CheckShapes(Precision::kBf16, multipliers);
}

TEST(GemmTest, ThreadsChangeNoBit) {
  for (const auto& [m, n] : {std::pair(40, 700), {700, 40}}) {
    for (const bool transposed : {false, true}) {
      const Product product(
          {.m = m, .n = n, .k = 300, .a_transposed = transposed, .b_transposed = transposed});
      const auto on = [&](int threads) {
        return product.Check([threads](const GemmArgs& args) {
          MultiplyInParallel(SupportedKernels().front(), args, threads);
        });
      };
      EXPECT_EQ(on(1), on(3));
    }
  }
}

TEST(GemmTest, AThreadWithoutColumnsTouchesNoOthers) {
  Kernels counting = SupportedKernels().front();
  counting.multiply = [](const GemmArgs& part) {
    EXPECT_GT(part.n, 0);
    SupportedKernels().front().multiply(part);
  };
  Product({.m = 32, .n = 32, .k = 6200, .b_transposed = true}).Check([&](const GemmArgs& args) {
    MultiplyInParallel(counting, args, 3);
    GemmArgs empty = args;
    empty.n = 0;
    SupportedKernels().front().multiply(empty);
  });
}

TEST(GemmTest, Bf16IsChosenOnlyWhereItIsFaster) {
  std::string notices;
  EngineSettings settings{.precision = Precision::kBf16,
                          .notify = [&](const std::string& notice) { notices += notice; }};
  const Kernels& kernels = ChooseKernels(settings);
  const bool fast = kernels.has_fast_bf16 || kernels.multiply == MultiplyWithOneDnn;
  EXPECT_EQ(kernels.has_fast_bf16, __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"));
  EXPECT_EQ(settings.precision, fast ? Precision::kBf16 : Precision::kFloat32);
  EXPECT_EQ(notices.empty(), fast);
}

}  // namespace
}  // namespace muster
