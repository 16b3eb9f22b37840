#include "engine/forecast/forecasts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/wording.h"
#include "engine/train/inference.h"
#include "hwy/contrib/sort/vqsort.h"

namespace muster {

double Forecast::Mean(int ahead) const {
  const std::span<const double> draws = sorted_.subspan(ahead * paths_, paths_);
  return std::reduce(draws.begin(), draws.end()) / static_cast<double>(paths_);
}

double Forecast::Quantile(int ahead, double level) const {
  const std::span<const double> draws = sorted_.subspan(ahead * paths_, paths_);
  const double place = level * static_cast<double>(paths_ - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(draws[below], draws[std::min(below + 1, paths_ - 1)], place - std::floor(place));
}

absl::StatusOr<Ledger> Forecasts::ForEach(
    const Collective& group, const std::stop_token& stop,
    const std::function<absl::Status(const Forecast&)>& visit) const {
  // A batch is small enough for a cancelled job to stop soon.
  constexpr int64_t kStepsPerBatch = 1 << 18;
  const WindowSpec& spec = windows.spec();
  const int64_t points = int64_t{spec.horizon} * paths;
  std::vector<float> drawn;
  std::vector<double> sorted(points);
  const auto forecast = [&](const Batch& batch) {
    MUSTER_RETURN_IF_ERROR(engine.Sample(batch, drawn));
    for (auto next = drawn.begin(); const uint64_t id : batch.ids) {
      const Window window = windows.At(id);
      for (double& value : sorted) {
        value = spec.counts ? spec.count_unit * *next++ : window.center + window.scale * *next++;
        if (!std::isfinite(value)) {
          return absl::OutOfRangeError(absl::StrCat("the forecast of series ",
                                                    Quoted(window.series->name), " is not finite"));
        }
        if (window.nonnegative) value = std::max(value, 0.0);
      }
      for (auto step = sorted.begin(); step != sorted.end(); step += paths) {
        hwy::VQSort(&*step, paths, hwy::SortAscending());
      }
      MUSTER_RETURN_IF_ERROR(visit(Forecast(window, sorted, paths)));
    }
    return absl::OkStatus();
  };
  return Inference(kStepsPerBatch / (points + spec.context))
      .ForEachBatch(samples, ShareOf(samples, group), stop, forecast);
}

}  // namespace muster
