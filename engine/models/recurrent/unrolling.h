#pragma once

#include <optional>

#include "engine/forecast/heads.h"
#include "engine/models/recurrent/recurrent_config.h"
#include "engine/models/recurrent/recurrent_network.h"

namespace muster {

// A recurrent network unrolled through time, for one chunk of windows. Call one public method,
// once. It borrows all that it is given.
class RecurrentNetwork::Unrolling {
 public:
  Unrolling(const RecurrentNetwork& network, float* weights, const WindowInputs& inputs, int rows,
            Scratch& scratch);

  void Predict(float* outputs);
  double Accumulate(uint64_t dropout_key, float* gradients);
  void Sample(uint64_t seed, float* paths);

 private:
  // InputsAt, HiddenBefore, GatesAt and StateBefore locate a layer's matrices for one step. Only
  // training keeps more than the last two steps.
  float* InputsAt(int step, const Layer& layer) const {
    const int64_t slot = dropout_key_ ? step : step % 2;
    return scratch_.history.data() + (slot * network_.step_rows_ + layer.history) * lanes_;
  }
  float* HiddenBefore(int step, const Layer& layer) const {
    return InputsAt(step, layer) + layer.inputs * lanes_;
  }
  float* GatesAt(int step, const Layer& layer) const {
    // Outside training, all steps share one place, which stays in cache.
    return InputsAt(dropout_key_ ? step : 0, layer) + layer.stride * lanes_;
  }
  float* StateBefore(int step, const Layer& layer) const {
    return InputsAt(step, layer) + (layer.stride + layer.rows) * lanes_;
  }

  // Work and the accessors that call it locate the matrices that last through all the steps.
  float* Work(int64_t row) const { return scratch_.work.data() + row * network_.lanes_; }
  float* InputDeltas(const Layer& layer) const { return Work(layer.work); }
  float* Carried(const Layer& layer) const { return Work(layer.work + layer.columns); }
  float* BiasSums(const Layer& layer) const {
    return Work(layer.work + layer.columns + model_.hidden);
  }
  float* SummedBias(const Layer& layer) const {
    return Work(layer.work + layer.columns + model_.hidden + layer.rows);
  }

  CellStep CellAt(int step, int l) const;
  HeadOutputs OutputsAt(int step, int lane) const;

  // Gives the first `copies` columns of `to` the inputs of one window.
  void Feed(int step, int window, Matrix to, int64_t copies) const;
  void FeedWindows(int step);
  void Drop(int step, int l, float* values);
  // `folded`, if given, stands for the first layer's weights, and takes the last of its inputs.
  void Forward(int step, const GemmArgs* folded = nullptr);

  // Returns the sum of the step's losses, and leaves their gradients in the place of its outputs.
  double Differentiate(int step);
  void BackwardLinear(int step, const Layer& layer, float* deltas, int first_passing,
                      float* gradients);
  void Backward(int step, float* gradients);
  void FinishGradients(float* gradients);

  // Gives `to` a row for each lag that the paths have drawn. Sampling is defined in sampling.cc.
  void FeedDrawnLags(int ahead, Matrix to) const;
  // Computes the step `ahead` of the paths `numbers`, which are counted through all the windows and
  // take one lane each.
  void ForwardPaths(Range numbers, int ahead);
  void ForwardFoldedPaths(Range numbers, int ahead);
  // Draws the paths `numbers` to the horizon, from the states that were saved after the lead.
  // `saved_lanes` is the stride of those states.
  void SamplePaths(Range numbers, int64_t saved_lanes, uint64_t seed, float* paths);

  // Calls `visit(own, saved)` with each matrix of the state before `step`, and its saved copy.
  template <typename Visit>
  void ForEachState(int step, const Visit& visit);

  const RecurrentNetwork& network_;
  const RecurrentConfig& model_;
  const Kernels& kernels_;
  float* weights_;
  const WindowInputs& inputs_;
  int rows_;
  int64_t lanes_;  // The stride of every matrix of activations.
  Scratch& scratch_;
  std::optional<uint64_t> dropout_key_;  // Set only in training.
};

template <typename Visit>
void RecurrentNetwork::Unrolling::ForEachState(int step, const Visit& visit) {
  for (int l = 0; l < model_.layers; ++l) {
    const Layer& layer = network_.layers_[l];
    const int64_t saved = network_.saved_ + int64_t{2} * l * model_.hidden;
    visit(HiddenBefore(step, layer), Work(saved));
    if (model_.cell == Cell::kLstm) visit(StateBefore(step, layer), Work(saved + model_.hidden));
  }
}

}  // namespace muster
