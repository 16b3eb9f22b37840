#pragma once

#include "coordinator/spec/rules.h"
#include "muster/v1/spec.pb.h"

// The rules of data.read, and of the keys whose meaning a live source changes.
namespace muster {

// Checks data.read, and gives a live source its own defaults. Call it before the usual ones apply.
void ResolveRead(v1::JobSpec& spec, bool series, Rules& rules);

// Refuses a schedule that needs a total of steps, if a live source leaves that unknown.
void CheckScheduleHasLength(const v1::JobSpec& spec, Rules& rules);

}  // namespace muster
