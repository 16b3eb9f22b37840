#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/range.h"
#include "engine/fused/flush_denormals.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// Cuts `count` floats into `parts` near-equal ranges that start on cache lines, and returns one.
inline Range LinesPart(int64_t count, int part, int parts) {
  const Range lines = Range{0, (count + kLineFloats - 1) / kLineFloats}.Part(part, parts);
  return {std::min(count, lines.begin * kLineFloats), std::min(count, lines.end * kLineFloats)};
}

// A parallel for loop: calls `task(0)` to `task(tasks - 1)` on OpenMP's threads, with denormals
// flushed to zero. Results depend on `tasks` alone, not on which threads run them.
template <typename Task>
void RunTasks(int tasks, const Task& task) {
  const auto run = [&](int index) {
    [[maybe_unused]] const FlushDenormals flush;
    task(index);
  };
  if (tasks == 1) return run(0);
#pragma omp parallel for num_threads(tasks) schedule(static, 1)
  for (int index = 0; index < tasks; ++index) run(index);
}

}  // namespace muster
