#pragma once

#include <cstdint>

#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// A first layer's weights for sampling. A window's paths differ only in their state and in the lags
// that they have drawn. So the other inputs are multiplied once for the window, and those sums
// become the weights of one input, which is 1 in the window's lanes and 0 elsewhere.
//
// The layer's inputs are then the drawn lags from the last to the first, one for each of windows(),
// and its own last outputs.
class FoldedLayer {
 public:
  // For `lanes` paths at a time, through a layer with `rows` outputs.
  FoldedLayer(const RecurrentConfig& model, int rows, int lanes);

  // Whether that makes fewer inputs. If not, call nothing else.
  bool pays() const { return drawn_lags_ + windows_ < inputs_; }
  // The most that have paths in the lanes at once.
  int windows() const { return windows_; }

  // `weights` has a row for each output.
  void Load(Matrix weights);
  // Where to put the inputs of one of the windows, as the layer would take them unfolded.
  float* InputsOf(int window) const { return shared_.Row(window); }
  // Folds all but the first `lags` inputs, and returns the factor `a` of the layer's product.
  GemmArgs Fold(const Kernels& kernels, int lags);

 private:
  int rows_;
  int inputs_;
  int units_;
  int drawn_lags_;  // In the last step.
  int windows_;
  FloatBuffer memory_;
  Matrix unfolded_;  // These two have a row for each input.
  Matrix folded_;
  Matrix shared_;
};

}  // namespace muster
