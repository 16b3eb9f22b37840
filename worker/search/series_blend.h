#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ensembles/forecast_selection.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The forecasts by a fixed rule that a search adds to its trials, as an ensemble's members.
std::vector<v1::ModelSpec> LocalMembers(const v1::JobPlan& search);

// Chooses an ensemble of forecasters on the validation's `windows`. Its shares are for the
// outcomes, and then for LocalMembers.
absl::StatusOr<ForecastBlend> ChooseSeriesBlend(const v1::JobPlan& search, const Windows& windows,
                                                std::span<const v1::TrialOutcome> outcomes,
                                                const std::stop_token& stop);

}  // namespace muster
