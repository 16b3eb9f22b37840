#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "muster/v1/job.pb.h"
#include "report/format.h"

// The trials of a search as people read them, in the terminal and in the report.

namespace muster {

// By number. A trial that runs again after a resume replaces its provisional self.
using TrialsByNumber = std::map<int64_t, v1::Trial>;

// The trials that trained to their end or to the search's, the best first.
std::vector<const v1::Trial*> Ranked(const TrialsByNumber& trials, const std::string& mode);

// "lr=0.003 hidden=[64,64]", with the last word of each key where that is enough.
std::string SettingsText(const v1::Trial& trial);

// A header, and a row for each of the `most` best trials.
std::vector<Row> BestTrialsTable(const TrialsByNumber& trials, const v1::SearchProgress& search,
                                 size_t most);

// "40 trials or 5m 00s".
std::string BudgetText(const v1::SearchProgress& search);

// What the search's model is: "trial 7 of 40", or the trials of an ensemble.
std::string ChoiceText(const v1::SearchResult& search);

}  // namespace muster
