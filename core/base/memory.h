#pragma once

#include <cstdint>

// Measures this process's memory, and sets how the allocator treats it. These calls are specific to
// Linux and glibc.
namespace muster {

// This process's resident memory, or 0 if that cannot be read.
int64_t ResidentBytes();

// Has the kernel's OOM killer end this process before any other when memory runs out.
void SetHighestOomScore();

// Has the allocator keep freed memory, up to a point. Buffers of a megabyte or so come and go with
// each block of data, and would otherwise be faulted in afresh each time.
void KeepFreedMemory();

// Gives what has been freed back to the system.
void ReturnFreedMemory();

// A scope in which the allocator keeps much more freed memory than KeepFreedMemory has it keep, for
// the tensors that each step makes and frees. It affects the whole process.
class KeepLargeBuffers {
 public:
  KeepLargeBuffers();
  ~KeepLargeBuffers();
  KeepLargeBuffers(const KeepLargeBuffers&) = delete;
  KeepLargeBuffers& operator=(const KeepLargeBuffers&) = delete;
};

}  // namespace muster
