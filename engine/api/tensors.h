#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace muster {

struct NamedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;  // Row-major.
  // What the optimizer does not step has these in place of values. The type is safetensors' name.
  std::string dtype = "F32";
  std::vector<char> raw;

  std::span<const char> bytes() const {
    if (values.empty()) return raw;
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
  }
  std::span<char> bytes() {
    const std::span<const char> own = std::as_const(*this).bytes();
    return {const_cast<char*>(own.data()), own.size()};
  }

  bool operator==(const NamedTensor&) const = default;
};

// One tensor for each of a model's parameters and buffers.
using Tensors = std::vector<NamedTensor>;

NamedTensor ZeroTensor(std::string name, std::vector<int64_t> shape);

size_t BytesOf(const Tensors& tensors);

// Adds embeddings.weight [slots, kEmbeddingSize], unless there are no slots.
void AppendEmbeddings(int64_t slots, Tensors& tensors);

// Makes each tensor uniform within 1/sqrt(`inputs_of` its index) of zero. Embeddings start near
// zero, where a category that training never saw is.
void DrawWeights(uint64_t seed, absl::FunctionRef<int(size_t)> inputs_of, Tensors& tensors);

// Fails unless `tensors` has the names and shapes of `parameters`.
absl::Status CheckShapes(const Tensors& parameters, const Tensors& tensors);

}  // namespace muster
