#include "engine/api/safetensors.h"

#include <bit>

#include "nlohmann/json.hpp"

namespace muster {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

std::string SafetensorsIndex(const Tensors& tensors) {
  auto index = nlohmann::ordered_json::object();
  size_t offset = 0;
  for (const NamedTensor& tensor : tensors) {
    const size_t end = offset + tensor.bytes().size();
    index[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = index.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // Aligns the values.
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header;
}

std::string ToSafetensors(const Tensors& tensors) {
  std::string file = SafetensorsIndex(tensors);
  file.reserve(file.size() + BytesOf(tensors));
  for (const NamedTensor& tensor : tensors)
    file.append(tensor.bytes().data(), tensor.bytes().size());
  return file;
}

absl::Status ReadSafetensors(std::string_view file, Tensors& tensors, const std::string& prefix,
                             Having having) {
  uint64_t header_size = 0;
  file.copy(reinterpret_cast<char*>(&header_size), sizeof header_size);
  file.remove_prefix(std::min(file.size(), sizeof header_size));
  auto index =
      nlohmann::json::parse(file.substr(0, header_size), nullptr, /*allow_exceptions=*/false);
  if (!index.is_object() || header_size > file.size())
    return Invalid("the weights are not a safetensors file");
  file.remove_prefix(header_size);
  index.erase("__metadata__");
  size_t count = 0;
  for (const auto& entry : index.items()) count += entry.key().starts_with(prefix) ? 1 : 0;
  if ((count > tensors.size() && having != Having::kAtLeast) ||
      (count < tensors.size() && having != Having::kAtMost)) {
    return Invalid("the weights have ", count, " tensors, and the model ", tensors.size());
  }
  for (NamedTensor& tensor : tensors) {
    if (having == Having::kAtMost && !index.contains(prefix + tensor.name)) continue;
    nlohmann::json& entry = index[prefix + tensor.name];
    const size_t bytes = tensor.bytes().size();
    const bool described = entry.is_object() && entry["dtype"] == tensor.dtype &&
                           entry["shape"] == tensor.shape && entry["data_offsets"].is_array() &&
                           entry["data_offsets"][0].is_number_unsigned();
    const size_t offset = described ? entry["data_offsets"][0].get<size_t>() : SIZE_MAX;
    if (offset > file.size() || bytes > file.size() - offset) {
      return Invalid("the weights have no ", tensor.name, " of the model's type and shape");
    }
    file.copy(tensor.bytes().data(), bytes, offset);
  }
  return absl::OkStatus();
}

}  // namespace muster
