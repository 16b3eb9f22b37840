#include "coordinator/jobs/baseline_notices.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace muster {

std::vector<std::string> BaselineNotices(const v1::Finished& finished) {
  std::vector<std::string> notices;
  for (const auto& [part, scores] :
       {std::pair("validation", &finished.validation()), std::pair("test", &finished.test())}) {
    if (!scores->has_naive()) continue;
    // The errors of one window's points are correlated, so the sampling error of the coverage
    // depends on the number of windows.
    const double chance = 0.8 / std::sqrt(static_cast<double>(scores->num_samples()));
    if (scores->has_coverage() && scores->coverage() < 0.8 - std::clamp(chance, 0.1, 0.3)) {
      notices.push_back(absl::StrFormat(
          "in the %s, the quantiles 0.1 and 0.9 hold %.0f%% of the points, not 80%%, so the "
          "intervals are too narrow",
          part, 100 * scores->coverage()));
    }
    const bool seasonal = scores->seasonal_naive().nd() < scores->naive().nd();
    const v1::Baseline& best = seasonal ? scores->seasonal_naive() : scores->naive();
    const char* rival = seasonal ? "the seasonal naive forecast, which repeats the last season"
                                 : "the naive forecast, which repeats the last value";
    if (scores->mean_wql() > best.mean_wql()) {
      notices.push_back(
          absl::StrFormat("in the %s, the model loses to %s: mean_wql %.4g against %.4g", part,
                          rival, scores->mean_wql(), best.mean_wql()));
    } else if (scores->nd() > best.nd()) {
      notices.push_back(
          absl::StrFormat("in the %s, the model's median loses to %s: nd %.4g against %.4g. Its "
                          "quantiles do better.",
                          part, rival, scores->nd(), best.nd()));
    }
  }
  return notices;
}

}  // namespace muster
