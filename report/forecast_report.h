#pragma once

#include <string>

#include "report/job_history.h"

// The report's sections on a forecaster. Each is empty for a job that has no backtest.
namespace muster {

// Some forecasts beside what happened.
std::string ForecastsHtml(const JobHistory& history);

// The error and the coverage by horizon, and the worst series.
std::string BreakdownHtml(const JobHistory& history);

}  // namespace muster
