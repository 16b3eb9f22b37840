#pragma once

#include <cstdint>
#include <memory>

#include "engine/models/recurrent/recurrent_config.h"

// Random samples that fit a model, for checking and timing a device. They depend on nothing else.
namespace muster {

std::unique_ptr<Samples> MakeUpSamples(const MlpConfig& model, int64_t count);
std::unique_ptr<Samples> MakeUpSamples(const RecurrentConfig& model, int64_t count);

}  // namespace muster
