#include "engine/models/recurrent/folded_layer.h"

#include <algorithm>
#include <limits>

namespace muster {

FoldedLayer::FoldedLayer(const RecurrentConfig& model, int rows, int lanes)
    : rows_(rows),
      inputs_(model.InputsOf(0)),
      units_(model.hidden),
      drawn_lags_(model.DrawnLags(model.horizon - 1)),
      windows_((lanes + model.paths - 2) / model.paths + 1) {
  if (!pays()) return;
  const int64_t stride = StrideFor(rows_);
  memory_ = FloatBuffer((2 * inputs_ + units_) * stride + int64_t{windows_} * WholeLines(inputs_));
  unfolded_ = {memory_.data(), stride};
  folded_ = {unfolded_.Row(inputs_), stride};
  shared_ = {folded_.Row(inputs_ + units_), WholeLines(inputs_)};
}

void FoldedLayer::Load(Matrix weights) {
  for (int row = 0; row < rows_; ++row) {
    const float* own = weights.Row(row);
    for (int i = 0; i < inputs_; ++i) unfolded_.Row(i)[row] = own[i];
    for (int i = 0; i < drawn_lags_; ++i) folded_.Row(drawn_lags_ - 1 - i)[row] = own[i];
    for (int i = 0; i < units_; ++i)
      folded_.Row(drawn_lags_ + windows_ + i)[row] = own[inputs_ + i];
  }
}

GemmArgs FoldedLayer::Fold(const Kernels& kernels, int lags) {
  const Matrix sums{folded_.Row(drawn_lags_), folded_.stride};
  kernels.multiply({.m = windows_,
                    .n = rows_,
                    .k = inputs_ - lags,
                    .a = shared_.data + lags,
                    .a_stride = shared_.stride,
                    .b = {unfolded_.Row(lags), unfolded_.stride},
                    .c = sums});
  // Infinity times 0 would spoil the other windows' lanes.
  static constexpr float kLargest = std::numeric_limits<float>::max();
  std::transform(sums.data, sums.Row(windows_), sums.data,
                 [](float sum) { return std::clamp(sum, -kLargest, kLargest); });
  return {.m = rows_,
          .k = lags + windows_ + units_,
          .a = folded_.Row(drawn_lags_ - lags),
          .a_stride = folded_.stride,
          .a_transposed = true};
}

}  // namespace muster
