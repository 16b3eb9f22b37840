#pragma once

#include <string>
#include <vector>

#include "core/series/window_spec.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// Exports a recurrent forecaster as model.pt: a TorchScript module that cuts a window from one
// series and draws its paths. docs/forecasting.md describes its inputs and outputs.
absl::StatusOr<std::string> ToTorchScript(const WindowSpec& spec, const RecurrentConfig& model,
                                          const Tensors& weights);

}  // namespace muster
