#pragma once

#include <cstdint>
#include <memory>

#include "engine/torch/torch_model.h"

namespace muster {

// Returns the StepQueue for a model on an accelerator. Its steps work on fixed buffers, with any
// rows beyond a short slice masked, so that the device can capture them as graphs. A member that is
// alone queues several steps ahead; in a group the host waits for each all-reduce, which must be
// known to have succeeded before it is applied.
//
// If `samples` fit, they are kept on the device, and batches are cut there. The job will draw
// `draws` samples in all. The queue borrows `model` and `samples`.
std::unique_ptr<StepQueue> MakeDeviceSteps(TorchModel& model, Samples& samples, int64_t draws);

}  // namespace muster
