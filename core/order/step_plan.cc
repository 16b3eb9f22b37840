#include "core/order/step_plan.h"

namespace muster {

StepPlan::StepPlan(const Options& options)
    : samples_(options.samples),
      batch_size_(options.batch_size),
      steps_per_pass_((samples_ + batch_size_ - 1) / batch_size_),
      steps_per_epoch_(options.steps_per_epoch.value_or(steps_per_pass_)),
      steps_(options.epochs * steps_per_epoch_) {
  if (!options.repeat) steps_ = std::min(steps_, steps_per_pass_);
  if (options.max_steps) steps_ = std::min(steps_, *options.max_steps);
}

}  // namespace muster
