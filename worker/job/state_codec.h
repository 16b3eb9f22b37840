#pragma once

#include <string>

#include "engine/train/trainer.h"
#include "muster/v1/stored.pb.h"

// Serializes a trainer's state to and from the bytes of a checkpoint.
namespace muster {

// Returns a checkpoint of `state`. The caller fills in all of `header` but its progress.
std::string EncodeState(FitState state, v1::CheckpointHeader header);

// Loads a checkpoint into `trainer`, or if that fails, leaves the trainer as it was. Returns the
// checkpoint's header.
absl::StatusOr<v1::CheckpointHeader> ImportState(std::string_view bytes, Trainer& trainer);

// Fills `weights`, which must already have their names and shapes, from a safetensors file or from
// a checkpoint.
absl::Status ReadWeights(std::string_view bytes, const v1::ModelSpec& model, Tensors& weights);

}  // namespace muster
