// Prints the demo's synthetic data as CSV: points on three interleaved spirals, each seen by one of
// two made-up sensors, one of which mirrors what it sees.

#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>

#include "core/base/hash.h"

int main() {
  constexpr int kRows = 60'000;
  constexpr std::array kArms = {"red", "green", "blue"};
  uint64_t draws = 0;
  const auto uniform = [&draws] { return muster::UnitInterval(muster::Draw(1, draws++)); };

  std::puts("x,y,sensor,arm");
  for (int row = 0; row < kRows; ++row) {
    const int arm = row % 3;
    const double radius = std::sqrt(uniform());
    const double scatter = 0.2 * (uniform() + uniform() - 1);
    const double angle = 2 * std::numbers::pi * (arm / 3.0 + 1.5 * radius + scatter);
    const bool mirrored = uniform() < 0.5;
    std::printf("%.3f,%.3f,%s,%s\n", (mirrored ? -100 : 100) * radius * std::cos(angle),
                100 * radius * std::sin(angle), mirrored ? "mirrored" : "plain", kArms.at(arm));
  }
}
