#pragma once

#include <cstdint>

// This process's memory. These calls are specific to Linux and glibc.
namespace muster {

// This process's resident memory, or 0 if that cannot be read.
int64_t ResidentBytes();

// Has the kernel end this process before any other when memory runs out.
void YieldMemoryFirst();

// Has the allocator keep freed memory, up to a point. Buffers of a megabyte or so come and go with
// each block of data, and would otherwise be faulted in afresh each time.
void KeepFreedMemory();

// Gives what has been freed back to the system.
void ReturnFreedMemory();

// While it lives, the allocator keeps much more, for the tensors that each step makes and frees.
class KeepLargeBuffers {
 public:
  KeepLargeBuffers();
  ~KeepLargeBuffers();
  KeepLargeBuffers(const KeepLargeBuffers&) = delete;
  KeepLargeBuffers& operator=(const KeepLargeBuffers&) = delete;
};

}  // namespace muster
