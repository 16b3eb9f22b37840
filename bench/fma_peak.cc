// Prints one core's peak rate of fused multiply-adds, on the instruction set that the fused engine
// would use.

#include <algorithm>
#include <iostream>

#include "core/base/stopwatch.h"
#include "engine/fused/kernels/kernels.h"

int main() {
  const muster::Kernels& kernels = muster::SupportedKernels().front();
  double best = 0;
  // The best of many short trials, because neighbours on the machine can only slow one down.
  for (int trial = 0; trial < 400; ++trial) {
    const muster::Stopwatch stopwatch;
    const double operations = kernels.spin_fma(1'000'000);
    best = std::max(best, operations / stopwatch.Seconds());
  }
  std::cout << R"({"kernels": ")" << kernels.name << R"(", "flops": )" << best << "}\n";
}
