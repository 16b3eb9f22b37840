#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/status.h"

namespace muster {

struct NamedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;  // Row-major.

  bool operator==(const NamedTensor&) const = default;
};

// One tensor for each of a model's parameters.
using Tensors = std::vector<NamedTensor>;

NamedTensor ZeroTensor(std::string name, std::vector<int64_t> shape);

// Adds embeddings.weight [slots, kEmbeddingSize], unless there are no slots.
void AppendEmbeddings(int64_t slots, Tensors& tensors);

// Makes each tensor uniform within 1/sqrt(`inputs_of` its index) of zero. Embeddings start near
// zero, where a category that training never saw is.
void DrawWeights(uint64_t seed, absl::FunctionRef<int(size_t)> inputs_of, Tensors& tensors);

// Fails unless `tensors` has the names and shapes of `parameters`.
absl::Status CheckShapes(const Tensors& parameters, const Tensors& tensors);

}  // namespace muster
