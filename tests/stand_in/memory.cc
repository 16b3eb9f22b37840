#include "tests/stand_in/memory.h"

#include <atomic>
#include <memory>
#include <utility>

namespace muster::stand_in {
namespace {

constexpr uintptr_t kUnmapped = uintptr_t{1} << 62;

std::atomic<int64_t> memory_size;
std::atomic<int64_t> memory_used;

// One allocation.
struct Block {
  explicit Block(c10::Storage storage)
      : host(std::move(storage)), bytes(static_cast<int64_t>(host.nbytes())) {
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= FreeMemory(),
                     "the stand-in is out of memory. Tried to allocate ", bytes, " bytes.");
    memory_used += bytes;
  }
  ~Block() { memory_used -= bytes; }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  c10::Storage host;
  int64_t bytes;
};

const Block& BlockOf(const at::Tensor& tensor) {
  return *static_cast<const Block*>(tensor.storage().data_ptr().get_context());
}

c10::DataPtr Allocate(const c10::Storage& host) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is meant to be unusable.
  auto* address = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(host.data()) | kUnmapped);
  return {address, new Block(host), [](void* block) { delete static_cast<Block*>(block); },
          at::Device(kType, 0)};
}

at::Tensor TensorOn(c10::Storage storage, c10::DispatchKey key, const at::Tensor& like) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(key), like.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(),
                                                      like.storage_offset());
  return tensor;
}

}  // namespace

void SetMemorySize(int64_t bytes) { memory_size = bytes; }
int64_t FreeMemory() { return memory_size - memory_used; }

at::Tensor HostView(const at::Tensor& tensor) {
  return TensorOn(BlockOf(tensor).host, c10::DispatchKey::CPU, tensor);
}

at::Tensor Adopt(const at::Tensor& host, at::TensorList others) {
  for (const at::Tensor& other : others) {
    if (BlockOf(other).host.is_alias_of(host.storage())) {
      return TensorOn(other.storage(), c10::DispatchKey::PrivateUse1, host);
    }
  }
  return TensorOn(
      {c10::Storage::use_byte_size_t(), host.storage().nbytes(), Allocate(host.storage())},
      c10::DispatchKey::PrivateUse1, host);
}

void FollowView(const at::Tensor& tensor, const at::Tensor& view) {
  if (tensor.storage().nbytes() != view.storage().nbytes()) {
    tensor.storage().set_data_ptr_noswap(Allocate(view.storage()));
    tensor.storage().set_nbytes(view.storage().nbytes());
  }
  if (tensor.sizes() == view.sizes() && tensor.strides() == view.strides()) return;
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(view.sizes(), view.strides(),
                                                      view.storage_offset());
}

}  // namespace muster::stand_in
