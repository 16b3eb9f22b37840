#pragma once

#include <memory>
#include <string_view>

#include "caffe2/serialize/in_memory_adapter.h"
#include "caffe2/serialize/inline_container.h"

namespace muster {

// The zip archive that PyTorch writes for a TorchScript file and for a .pt2 file.
using Archive = caffe2::serialize::PyTorchStreamReader;

// Returns a reader for an Archive. It borrows `file`.
inline std::shared_ptr<caffe2::serialize::ReadAdapterInterface> ReaderOf(std::string_view file) {
  return std::make_shared<caffe2::serialize::MemoryReadAdapter>(file.data(), file.size());
}

}  // namespace muster
