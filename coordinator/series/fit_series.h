#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_format.h"
#include "coordinator/spec/model_rules.h"

// Fits a forecaster's schema and defaults on its training points, and on no others. Errors begin
// with the key at fault.
namespace muster {

// Fits the scalers and vocabularies of the target and the attributes, and records the grid.
absl::StatusOr<v1::Schema> FitSeriesSchema(const v1::JobSpec& spec, const SeriesFormat& format,
                                           std::span<const SeriesPart> train,
                                           std::vector<std::string>& notices);

// Fills in the defaults of every forecaster that depend on the frequency: the season and the
// context's length. Returns what a family's own rules may see, which borrows from `train`.
TrainingSeries ResolveByFrequency(const SeriesFormat& format, std::span<const SeriesPart> train,
                                  v1::JobSpec& spec, std::vector<std::string>& notices);

}  // namespace muster
