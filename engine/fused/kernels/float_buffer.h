#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>

namespace muster {

// An aligned buffer, which owns zeroed floats that start on a cache line. A large one asks for huge
// pages, because the kernels walk down columns and would otherwise touch a new page every few rows.
class FloatBuffer {
 public:
  FloatBuffer() = default;

  explicit FloatBuffer(int64_t size) {
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t alignment = size * sizeof(float) >= kHugePage / 8 ? kHugePage : 64;
    const size_t bytes = (size * sizeof(float) + alignment - 1) / alignment * alignment;
    const Free free{std::align_val_t{alignment}};
    floats_ = {static_cast<float*>(::operator new(bytes, free.alignment)), free};
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(data(), bytes, MADV_HUGEPAGE);
#endif
    std::fill_n(data(), size, 0);
  }

  float* data() const { return floats_.get(); }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(float* floats) const { ::operator delete(floats, alignment); }
  };

  std::unique_ptr<float, Free> floats_;
};

}  // namespace muster
