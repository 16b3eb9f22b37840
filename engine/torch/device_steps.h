#pragma once

#include <cstdint>
#include <memory>

#include "engine/torch/torch_model.h"

namespace muster {

// Steps for a model that has a Device. They work on fixed buffers, with any rows beyond a short
// slice masked, so that the device can capture them. A member that is alone runs several steps
// ahead of the host; in a group the host waits for each sum, which must prove whole before it is
// applied.
//
// If `samples` fit, they are kept on the device, and batches are cut there. The job will draw
// `draws` of them. It borrows `model` and `samples`.
std::unique_ptr<StepQueue> MakeDeviceSteps(TorchModel& model, Samples& samples, int64_t draws);

}  // namespace muster
