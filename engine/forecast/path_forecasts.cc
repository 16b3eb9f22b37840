#include "engine/forecast/path_forecasts.h"

#include "hwy/contrib/sort/vqsort.h"

namespace muster {

int64_t PathForecasts::batch_rows() const {
  constexpr int64_t kStepsPerBatch = 1 << 18;
  const WindowSpec& spec = windows().spec();
  return kStepsPerBatch / (int64_t{spec.horizon} * paths_ + spec.context);
}

absl::Status PathForecasts::ForEachIn(const Batch& batch, const Visit& visit) {
  const WindowSpec& spec = windows().spec();
  MUSTER_RETURN_IF_ERROR(engine_.Sample(batch, drawn_));
  std::vector<double> sorted(int64_t{spec.horizon} * paths_);
  for (auto next = drawn_.begin(); const uint64_t id : batch.ids) {
    const Window window = windows().At(id);
    for (double& value : sorted)
      value = spec.counts ? spec.count_unit * *next++ : window.center + window.scale * *next++;
    MUSTER_RETURN_IF_ERROR(Limit(window, sorted));
    for (auto step = sorted.begin(); step != sorted.end(); step += paths_)
      hwy::VQSort(&*step, paths_, hwy::SortAscending());
    MUSTER_RETURN_IF_ERROR(visit(Forecast(window, sorted, paths_)));
  }
  return absl::OkStatus();
}

}  // namespace muster
