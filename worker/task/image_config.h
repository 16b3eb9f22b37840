#pragma once

#include <vector>

#include "engine/samples/image_samples.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Translates the images among a model's inputs into the engine's types. Only training augments.
std::vector<ImageDecoding::Column> ImageColumnsOf(const v1::ModelSpec& model, bool training);

}  // namespace muster
