// Prints one core's peak rate of fused multiply-adds, on the instruction set that the fused engine
// would use.

#include <algorithm>
#include <iostream>

#include "core/stopwatch.h"
#include "worker/engine/kernels/kernels.h"

int main() {
  const muster::Kernels& kernels = muster::SupportedKernels().front();
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const muster::Stopwatch stopwatch;
    const double operations = kernels.spin_fma(10'000'000);
    best = std::max(best, operations / stopwatch.Seconds());
  }
  std::cout << R"({"kernels": ")" << kernels.name << R"(", "flops": )" << best << "}\n";
}
