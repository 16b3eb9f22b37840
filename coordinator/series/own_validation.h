#pragma once

#include <span>
#include <vector>

#include "coordinator/series/series_set.h"
#include "muster/v1/spec.pb.h"

// The time that a search of forecasters holds out if its job has no validation, and the time that
// its trials then go on with.
namespace muster {

// Returns the split that holds out the end of each series: whole horizons, up to a quarter of a
// usual series, and with forecasts often enough to tell trials apart.
v1::DataPart ChooseValidation(std::span<const SeriesPart> series, int horizon);

// Leaves out some series, at random, if scoring them all in each trial would take long.
void ThinValidation(std::vector<SeriesPart>& validation);

// Returns each series from its first training point to its last validation point. Returns none if
// the test has a point within that.
std::vector<SeriesPart> JoinForRefit(std::span<const SeriesPart> train,
                                     std::span<const SeriesPart> validation,
                                     std::span<const SeriesPart> test);

}  // namespace muster
