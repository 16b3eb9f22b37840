#pragma once

#include <string>
#include <utility>
#include <vector>

#include "report/format.h"
#include "report/job_history.h"

// What `explain` and the report both show. A table's first row is its header, and one with nothing
// to show has no rows.
namespace muster {

// "succeeded in 12.3 s", "has been running for 5m 06s".
std::string OutcomeText(const JobHistory& history);

// Each stage that ran, and then the rest of the job's time.
std::vector<std::pair<std::string, double>> StagesOf(const JobHistory& history);

std::vector<Row> StageTable(const JobHistory& history);
// Of a large group, only the workers that waited least and most for the others.
std::vector<const v1::WorkerAccount*> ShownAccounts(const JobHistory& history);
std::vector<Row> AccountTable(const JobHistory& history);
std::vector<Row> DeviceTable(const JobHistory& history);

}  // namespace muster
