#include "engine/forecast/heads.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "absl/random/poisson_distribution.h"
#include "core/base/hash.h"
#include "engine/fused/kernels/number_loss.h"

namespace muster {
namespace {

constexpr float kPi = std::numbers::pi_v<float>;

struct Softplus {
  float value;
  float slope;

  explicit Softplus(float x) {
    const float exp = std::exp(-std::abs(x));
    // log1p is several times slower, and only small arguments need its care.
    const float rest = exp < 1e-2F ? exp * (1 - exp * (0.5F - exp / 3)) : std::log(1 + exp);
    value = std::max(x, 0.0F) + rest;
    slope = (x < 0 ? exp : 1) / (1 + exp);
  }
};

float Normal(float target, HeadOutputs& outputs) {
  const Softplus soft(outputs[1]);
  const float spread = soft.value + kLeastSpread;
  const float z = (target - outputs[0]) / spread;
  outputs = {-z / spread, (1 - z * z) / spread * soft.slope};
  return (z * z + std::log(2 * kPi)) / 2 + std::log(spread);
}

float StudentT(float target, HeadOutputs& outputs) {
  const Softplus soft_spread(outputs[1]);
  const Softplus soft_freedom(outputs[2]);
  const float spread = soft_spread.value + kLeastSpread;
  const float freedom = soft_freedom.value + 2;
  const float z = (target - outputs[0]) / spread;

  // lgamma(x + 1/2) - lgamma(x) is log(sqrt(y) / ratio) + tail, where y = x + 3 is large enough for
  // Stirling's series, and `ratio` is what the three steps of the recurrence multiply by.
  const float x = freedom / 2;
  const float y = x + 3;
  float ratio = 1;
  float slope = 0;
  for (const float at : {x, x + 1, x + 2}) {
    const float both = 1 / (at * (at + 0.5F));
    ratio *= 1 + both * (at + 0.5F) / 2;
    slope += both / 2;
  }
  const float r = 1 / y;
  const float tail = r * (-1.0F / 8 + r * r * (1.0F / 192 - r * r / 640));
  slope += r / 2 + r * r * (1.0F / 8 - r * r * (1.0F / 64 - r * r / 128));

  const float excess = z * z / freedom;
  const float stretch =
      excess < 1e-2F ? excess * (1 - excess * (0.5F - excess / 3)) : std::log(1 + excess);
  const float pull = (freedom + 1) / (freedom + z * z);
  outputs = {-pull * z / spread, (1 - pull * z * z) / spread * soft_spread.slope,
             (1 / freedom - slope + stretch - pull * excess) / 2 * soft_freedom.slope};
  return std::log(spread * ratio * std::sqrt(freedom * kPi * r)) - tail +
         (freedom + 1) / 2 * stretch;
}

// Unlike std::lgamma, this sets no global variable.
double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double Digamma(double x) {
  double sum = 0;
  while (x < 8) sum -= 1 / x++;
  const double r = 1 / (x * x);
  return sum + std::log(x) - 0.5 / x - r * (1.0 / 12 - r * (1.0 / 120 - r / 252));
}

// Computes in double precision, because the terms are large and nearly cancel.
float NegativeBinomial(double count, double level, HeadOutputs& outputs) {
  const Softplus soft_mean(outputs[0]);
  const Softplus soft_dispersion(outputs[1]);
  const double mean = level * (soft_mean.value + kLeastRate);
  const double shape = 1.0 / (soft_dispersion.value + kLeastRate);
  const double log_miss = -std::log1p(mean / shape);
  const double excess = (mean - count) / (mean + shape);
  const double by_shape = Digamma(count + shape) - Digamma(shape) + log_miss + excess;
  outputs = {static_cast<float>(shape * excess / mean * level * soft_mean.slope),
             static_cast<float>(by_shape * shape * shape * soft_dispersion.slope)};
  return static_cast<float>(LogGamma(shape) + LogGamma(count + 1) - LogGamma(count + shape) -
                            shape * log_miss + count * std::log1p(shape / mean));
}

// The random stream that a key names, for the standard library's distributions.
class KeyedBits {
 public:
  using result_type = uint64_t;

  explicit KeyedBits(uint64_t key) : key_(key) {}

  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return std::numeric_limits<uint64_t>::max(); }
  uint64_t operator()() { return Draw(key_, drawn_++); }

 private:
  uint64_t key_;
  uint64_t drawn_ = 0;
};

// A Poisson count whose rate has a gamma distribution.
float DrawCount(const HeadOutputs& outputs, double level, uint64_t key) {
  constexpr double kLargestRate = 1e10;  // The most that Abseil takes.
  const double mean = level * (Softplus(outputs[0]).value + kLeastRate);
  const double dispersion = Softplus(outputs[1]).value + kLeastRate;
  if (!std::isfinite(mean * dispersion)) return std::numeric_limits<float>::quiet_NaN();
  KeyedBits bits(key);
  const double rate = std::gamma_distribution<double>(1 / dispersion, mean * dispersion)(bits);
  if (rate <= 0 || rate > kLargestRate) return static_cast<float>(rate);
  // std::poisson_distribution calls std::lgamma, which sets a global variable.
  return static_cast<float>(absl::poisson_distribution<int64_t>(rate)(bits));
}

}  // namespace

float DifferentiateHead(Head head, float target, float level, HeadOutputs& outputs) {
  switch (head) {
    case Head::kMse:
      return DifferentiateNumber(Loss::kMse, outputs[0], target, 1);
    case Head::kMae:
      return DifferentiateNumber(Loss::kMae, outputs[0], target, 1);
    case Head::kHuber:
      return DifferentiateNumber(Loss::kHuber, outputs[0], target, 1);
    case Head::kNormal:
      return Normal(target, outputs);
    case Head::kStudentT:
      return StudentT(target, outputs);
    case Head::kNegativeBinomial:
      break;
  }
  return NegativeBinomial(target, level, outputs);
}

void DrawFromHead(const Kernels& kernels, Head head, const PathPoints& points, float* values,
                  float* lags) {
  const uint64_t window =
      Draw(StreamKey(points.seed, Stream::kPaths), static_cast<uint32_t>(points.window_key));
  const auto key = [&](int64_t i) {
    return Draw(window, static_cast<uint64_t>(points.paths.begin + i) << 32 |
                            static_cast<uint32_t>(points.step));
  };
  const int64_t count = points.paths.size();
  const HeadFrame frame = points.frame;
  const bool counts = head == Head::kNegativeBinomial;
  if (counts) {
    for (int64_t i = 0; i < count; ++i) {
      values[i] =
          DrawCount({points.outputs[i], points.outputs[points.stride + i]}, frame.level, key(i));
    }
  } else if (head == Head::kNormal || head == Head::kStudentT) {
    std::array<uint64_t, kMostLanes> keys{};
    for (int64_t first = 0; first < count; first += kMostLanes) {
      const int64_t size = std::min<int64_t>(kMostLanes, count - first);
      for (int64_t i = 0; i < size; ++i) keys[i] = key(first + i);
      kernels.draw({head, size, points.outputs + first, points.stride, keys.data()},
                   values + first);
    }
  } else {
    std::copy_n(points.outputs, count, values);
  }
  for (int64_t i = 0; i < count; ++i) {
    const float lag = counts ? values[i] * frame.factor + frame.shift : values[i];
    lags[i] = std::clamp(lag, -frame.largest, frame.largest);
  }
}

}  // namespace muster
