#include "worker/engine/safetensors.h"

#include <bit>
#include <span>

#include "nlohmann/json.hpp"

namespace muster {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

template <typename T>
void AppendBytes(std::span<const T> values, std::string& out) {
  out.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

std::string ToSafetensors(const Tensors& tensors) {
  nlohmann::ordered_json index;
  size_t offset = 0;
  for (const NamedTensor& tensor : tensors) {
    const size_t end = offset + tensor.values.size() * sizeof(float);
    index[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = index.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // Aligns the values.

  std::string file;
  const uint64_t header_size = header.size();
  AppendBytes(std::span(&header_size, 1), file);
  file += header;
  for (const NamedTensor& tensor : tensors) AppendBytes(std::span(tensor.values), file);
  return file;
}

}  // namespace muster
