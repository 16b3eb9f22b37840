#include "engine/fused/optimizer_step.h"

#include <algorithm>

#include "core/order/step_plan.h"
#include "engine/fused/run_tasks.h"

namespace muster {

void StepOptimizerInParallel(const StepArgs& step, float gradient_scale, const FlatSpan& stretch,
                             int threads) {
  constexpr int64_t kFloatsPerThread = 1 << 16;
  const auto team =
      static_cast<int>(std::clamp<int64_t>(stretch.size / kFloatsPerThread, 1, threads));
  RunTasks(team, [&](int part) {
    const Range lines = Range{0, stretch.size / kLineFloats}.Part(part, team);
    const int64_t first = lines.begin * kLineFloats;
    SupportedKernels().front().optimize(
        step, gradient_scale,
        {lines.size() * kLineFloats, stretch.weights + first, stretch.gradients + first,
         stretch.first_moment + first, stretch.second_moment + first});
  });
}

}  // namespace muster
