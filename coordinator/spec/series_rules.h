#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/spec/rules.h"
#include "core/series/window_spec.h"
#include "muster/v1/job.pb.h"

// The rules and defaults of a forecasting job that need no data. Errors begin with the key at
// fault.
namespace muster {

void CheckWindowLengths(const v1::ModelSpec& model, Rules& rules);

// The limit on a lag, and on any other stretch of points that a window looks back over.
inline constexpr int kMaxLag = 1'000'000;

// Resolves `data.series` and the covariates, and checks the lengths of a forecaster's windows.
void ResolveForecast(v1::JobSpec& spec, Rules& rules);

// Refuses covariates, for a job on a table.
void RefuseForecastKeys(const v1::JobSpec& spec, Rules& rules);

// Checks the columns that `data` names against a source's, and returns the attributes: the
// covariates and the static columns.
absl::StatusOr<std::vector<std::string>> SelectAttributes(const v1::DataSpec& data,
                                                          std::span<const std::string> columns);

// Whether a saved schema has all that a forecaster with this resolved spec needs.
bool DescribesForecaster(const v1::JobSpec& spec, const v1::Schema& schema);

}  // namespace muster
