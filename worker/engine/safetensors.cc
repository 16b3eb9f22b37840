#include "worker/engine/safetensors.h"

#include <bit>
#include <cstring>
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

absl::Status ReadSafetensors(std::string_view file, Tensors& tensors) {
  uint64_t header_size = 0;
  file.copy(reinterpret_cast<char*>(&header_size), sizeof header_size);
  file.remove_prefix(std::min(file.size(), sizeof header_size));
  auto index =
      nlohmann::json::parse(file.substr(0, header_size), nullptr, /*allow_exceptions=*/false);
  if (!index.is_object() || header_size > file.size())
    return Invalid("the weights are not a safetensors file");
  file.remove_prefix(header_size);
  index.erase("__metadata__");
  if (index.size() != tensors.size()) {
    return Invalid("the weights have ", index.size(), " tensors, and the model ", tensors.size());
  }
  for (NamedTensor& tensor : tensors) {
    nlohmann::json& entry = index[tensor.name];
    const size_t bytes = tensor.values.size() * sizeof(float);
    const bool described = entry.is_object() && entry["dtype"] == "F32" &&
                           entry["shape"] == tensor.shape && entry["data_offsets"].is_array() &&
                           entry["data_offsets"][0].is_number_unsigned();
    const size_t offset = described ? entry["data_offsets"][0].get<size_t>() : SIZE_MAX;
    if (offset > file.size() || bytes > file.size() - offset) {
      return Invalid("the weights have no float32 ", tensor.name, " of the model's shape");
    }
    std::memcpy(tensor.values.data(), file.data() + offset, bytes);
  }
  return absl::OkStatus();
}

}  // namespace muster
