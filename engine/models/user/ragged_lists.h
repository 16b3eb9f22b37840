#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/ops/full.h>

#include "core/base/range.h"
#include "engine/api/batch.h"

namespace muster {

// Pads some rows of a batch's ragged list to the batch's longest, as float32. `shape` is that of
// one sample, with -1 for the side that varies.
inline at::Tensor PadLists(const Batch& batch, Range rows, int64_t list, std::vector<int64_t> shape,
                           double pad) {
  const auto side = std::ranges::find(shape, -1);
  const int64_t outer = c10::multiply_integers(shape.begin(), side);
  const int64_t inner = c10::multiply_integers(side + 1, shape.end());
  // Few models can take a batch in which every list is empty.
  *side = std::max<int64_t>(1, batch.longest[list] / (outer * inner));
  const int64_t stride = *side * inner;
  shape.insert(shape.begin(), rows.size());
  at::Tensor padded = at::full(shape, pad, at::kFloat);
  auto* out = padded.data_ptr<float>();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const std::string& bytes = *batch.ItemOf(row, list);
    const size_t piece = bytes.size() / outer;
    for (int64_t i = 0; i < outer; ++i, out += stride)
      std::memcpy(out, bytes.data() + i * piece, piece);
  }
  return padded;
}

}  // namespace muster
