#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace muster {

// A tensor on the host, with its name: one entry of what PyTorch calls a state dict.
struct NamedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;  // Row-major.
  // `dtype` is safetensors' name for the type. A tensor that the optimizer does not step may have
  // any type, and then has its bytes in `raw` in place of `values`.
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

// Initializes tensor t uniformly within 1/sqrt(inputs_of(t)) of zero. Embeddings start near zero,
// which is the embedding of a category that training never saw.
void DrawWeights(uint64_t seed, absl::FunctionRef<int(size_t)> inputs_of, Tensors& tensors);

// Returns each tensor's name, as RulesFor takes them.
std::vector<std::vector<std::string>> NamesOf(const Tensors& tensors);

// Fails unless `tensors` has the names and shapes of `parameters`.
absl::Status CheckShapes(const Tensors& parameters, const Tensors& tensors);

}  // namespace muster
