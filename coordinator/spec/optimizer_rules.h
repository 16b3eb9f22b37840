#pragma once

#include "coordinator/spec/rules.h"
#include "muster/v1/spec.pb.h"

// The rules and defaults of train.optimizer, train.scheduler and train.exchange.
namespace muster {

void ResolveOptimizer(v1::OptimizerSpec& optimizer, Rules& rules);
// `lr` is the optimizer's.
void ResolveScheduler(v1::SchedulerSpec& scheduler, double lr, Rules& rules);
void ResolveExchange(v1::JobSpec& spec, Rules& rules);

// Whether a schedule's rates depend on the job's length.
bool SpansTheJob(const v1::SchedulerSpec& scheduler);

}  // namespace muster
