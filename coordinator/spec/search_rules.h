#pragma once

#include "coordinator/spec/rules.h"
#include "muster/v1/spec.pb.h"

// The rules and defaults of the section `search`.

namespace muster {

// Gives `model: auto` its search, and a search over a table its validation split. Call it before
// the rules of `data`.
void PrepareSearch(v1::JobSpec& spec, Rules& rules);

// Checks the budget, which may change when a search is resumed.
void CheckBudget(const v1::SearchSpec& search, Rules& rules);

// Checks the rest of a search, and fills in its defaults. It does not try the ranges' values.
void ResolveSearch(v1::JobSpec& spec, Rules& rules);

}  // namespace muster
