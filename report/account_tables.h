#pragma once

#include <string>
#include <utility>
#include <vector>

#include "report/format.h"
#include "report/job_history.h"

// The tables of a job's time and device use, which `muster explain` and the HTML report share. A
// table's first row is its header, and one with nothing to show has no rows.
namespace muster {

// How the job stands, as the rest of a sentence: "succeeded in 12.3 s", "is running, after 5m 06s".
std::string OutcomeText(const JobHistory& history);

// The name and seconds of each stage that ran, and then of "other", the rest of the job's time.
std::vector<std::pair<std::string, double>> StagesOf(const JobHistory& history);

std::vector<Row> StageTable(const JobHistory& history);
// The workers' accounts to show, sorted by name. Of a large group, it keeps only the workers that
// waited least and most for the others.
std::vector<const v1::WorkerAccount*> ShownAccounts(const JobHistory& history);
std::vector<Row> AccountTable(const JobHistory& history);
std::vector<Row> DeviceTable(const JobHistory& history);

}  // namespace muster
