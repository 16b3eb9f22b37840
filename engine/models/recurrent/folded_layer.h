#pragma once

#include <cstdint>

#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// The first recurrent layer's weights, partly evaluated to speed up sampling. A window's paths
// differ only in their state and in the lags that they have drawn. So the other inputs are
// multiplied once for the window, and those sums become the weights of one input, which is 1 in the
// window's lanes and 0 elsewhere.
//
// The layer's inputs are then the drawn lags from the last to the first, one for each of windows(),
// and its own last outputs. Each thread has its own FoldedLayer, which owns its copy of the
// weights.
class FoldedLayer {
 public:
  // Makes room for `lanes` paths at a time, through a layer with `rows` outputs.
  FoldedLayer(const RecurrentConfig& model, int rows, int lanes);

  // Whether folding leaves the layer with fewer inputs. If it does not, call nothing else.
  bool pays() const { return drawn_lags_ + windows_ < inputs_; }
  // The most windows that have paths in the lanes at once.
  int windows() const { return windows_; }

  // Copies in the layer's weights, which have a row for each output.
  void Load(Matrix weights);
  // Returns where to put the inputs of one of the windows, as the layer would take them unfolded.
  float* InputsOf(int window) const { return shared_.Row(window); }
  // Folds all but the first `lags` inputs, and returns the factor `a` of the layer's product.
  GemmArgs Fold(const Kernels& kernels, int lags);

 private:
  int rows_;
  int inputs_;
  int units_;
  int drawn_lags_;  // How many lags a path has drawn by its last step.
  int windows_;
  FloatBuffer memory_;
  Matrix unfolded_;  // The weights, with a row for each input.
  Matrix folded_;    // The folded weights, with a row for each folded input.
  Matrix shared_;    // The inputs that a window's paths share, with a row for each window.
};

}  // namespace muster
