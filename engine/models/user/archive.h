#pragma once

#include <memory>
#include <string_view>

#include "caffe2/serialize/in_memory_adapter.h"
#include "caffe2/serialize/inline_container.h"

namespace muster {

// Both formats are zip files as PyTorch writes them.
using Archive = caffe2::serialize::PyTorchStreamReader;

// It borrows `file`.
inline std::shared_ptr<caffe2::serialize::ReadAdapterInterface> ReaderOf(std::string_view file) {
  return std::make_shared<caffe2::serialize::MemoryReadAdapter>(file.data(), file.size());
}

}  // namespace muster
