#pragma once

#include <string>

#include "engine/train/trainer.h"
#include "muster/v1/stored.pb.h"

// A trainer's state as a checkpoint's bytes.
namespace muster {

// `header` has all but the progress.
std::string EncodeState(FitState state, v1::CheckpointHeader header);

// Gives `trainer` the state, or if that fails, leaves it as it was. Returns the header.
absl::StatusOr<v1::CheckpointHeader> ImportState(std::string_view bytes, Trainer& trainer);

// Fills `weights`, which have their shapes, from a safetensors file or from a checkpoint.
absl::Status ReadWeights(std::string_view bytes, Tensors& weights);

}  // namespace muster
