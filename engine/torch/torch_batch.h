#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ATen/core/Tensor.h"
#include "core/base/range.h"
#include "engine/api/batch.h"

namespace muster {

// A Batch as LibTorch tensors on a device.
struct TorchBatch {
  at::Tensor ids;
  at::Tensor weights;
  std::map<std::string, at::Tensor, std::less<>> arrays;  // By row, then value.
  at::Tensor dropout_keys;  // Each layer's DropoutMask::key. Undefined for no dropout.

  int64_t rows() const { return ids.size(0); }
  const at::Tensor& operator[](std::string_view name) const { return arrays.find(name)->second; }
  TorchBatch Part(Range rows) const;
};

// Lays each sample of a batch out as one row of int64 words, so that a single copy moves a batch
// and a single gather cuts one.
class RowPacking {
 public:
  // Makes the packing for batches that have the arrays of `example`, which may have no rows.
  explicit RowPacking(const Batch& example);

  int64_t words() const { return (halves_ + 1) / 2; }
  void Pack(const Batch& batch, int64_t* rows) const;
  // Returns a batch whose tensors are views of `rows`, a matrix of packed rows.
  TorchBatch Unpack(const at::Tensor& rows) const;

  // Copies `batch` to `device` in one transfer.
  static TorchBatch Send(const Batch& batch, at::Device device);

 private:
  // Places count 32-bit halves of words. The id comes first.
  static constexpr int64_t kWeightPlace = 2;

  struct Array {
    std::string name;
    at::ScalarType type;
    int64_t place;
    int64_t width;
  };

  std::vector<Array> arrays_;
  int64_t halves_ = kWeightPlace + 1;
};

}  // namespace muster
