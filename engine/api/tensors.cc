#include "engine/api/tensors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/hash.h"
#include "core/data/schema.h"

namespace muster {
namespace {

constexpr const char* kEmbeddings = "embeddings.weight";

}  // namespace

NamedTensor ZeroTensor(std::string name, std::vector<int64_t> shape) {
  int64_t size = 1;
  for (const int64_t side : shape) size *= side;
  return {std::move(name), std::move(shape), std::vector<float>(size)};
}

size_t BytesOf(const Tensors& tensors) {
  size_t bytes = 0;
  for (const NamedTensor& tensor : tensors) bytes += tensor.bytes().size();
  return bytes;
}

void AppendEmbeddings(int64_t slots, Tensors& tensors) {
  if (slots > 0) tensors.push_back(ZeroTensor(kEmbeddings, {slots, kEmbeddingSize}));
}

void DrawWeights(uint64_t seed, absl::FunctionRef<int(size_t)> inputs_of, Tensors& tensors) {
  for (size_t t = 0; t < tensors.size(); ++t) {
    const uint64_t key = Draw(StreamKey(seed, Stream::kWeights), t);
    const double bound = tensors[t].name == kEmbeddings ? 0.05 : 1 / std::sqrt(inputs_of(t));
    for (uint64_t i = 0; float& value : tensors[t].values) {
      value = static_cast<float>((2 * UnitInterval(Draw(key, i++)) - 1) * bound);
    }
  }
}

std::vector<std::vector<std::string>> NamesOf(const Tensors& tensors) {
  std::vector<std::vector<std::string>> names;
  names.reserve(tensors.size());
  for (const NamedTensor& tensor : tensors) names.push_back({tensor.name});
  return names;
}

absl::Status CheckShapes(const Tensors& parameters, const Tensors& tensors) {
  const auto alike = [](const NamedTensor& a, const NamedTensor& b) {
    return a.name == b.name && a.shape == b.shape && a.values.size() == b.values.size();
  };
  if (std::ranges::equal(tensors, parameters, alike)) return absl::OkStatus();
  return Invalid("the tensors do not have the names and shapes of the model's parameters");
}

}  // namespace muster
