#pragma once

#include <stop_token>

#include "engine/api/scores.h"
#include "engine/forecast/forecasts.h"

namespace muster {

// Scores the model's forecast of each window, and the naive and seasonal naive ones, on the points
// that are not gaps. Each member takes a share, and the group adds up sums. Its `loss` is its
// mean_wql. Any `also` sees each forecast of this member's share.
absl::StatusOr<Scores> Backtest(Forecasts& forecasts, Samples& samples, Collective& group,
                                const std::stop_token& stop, const Forecasts::Visit& also = {});

}  // namespace muster
