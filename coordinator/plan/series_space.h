#pragma once

#include <cstdint>

#include "coordinator/plan/space.h"

// The settings that `model: auto` tries on series. auto_space.h describes the functions.
namespace muster {

double SeriesWorkOf(const v1::JobPlan& search, const v1::JobSpec& trial, int64_t steps);

// `key` names the trial's random draws.
void AddSeriesSettings(const v1::JobPlan& search, int64_t number, uint64_t key,
                       const AutoTiming* timing, Json& settings);

}  // namespace muster
