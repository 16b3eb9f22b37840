#include "core/base/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>

namespace muster {

int64_t ResidentBytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void SetHighestOomScore() { std::ofstream("/proc/self/oom_score_adj") << 1000; }

void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void ReturnFreedMemory() { malloc_trim(0); }

KeepLargeBuffers::KeepLargeBuffers() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that glibc accepts.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  // A thread's heaps have this size. With less padding, glibc would unmap each as it empties.
  mallopt(M_TOP_PAD, 64 << 20);
}

KeepLargeBuffers::~KeepLargeBuffers() {
  KeepFreedMemory();
  mallopt(M_TOP_PAD, 128 << 10);
  ReturnFreedMemory();
}

}  // namespace muster
