// A library for LD_PRELOAD that makes storage slow: each write to a file whose path begins with
// MUSTER_SLOW_PATH, and each sync of one, first waits MUSTER_SLOW_MILLISECONDS.

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

void Delay(int descriptor) {
  const char* slow = std::getenv("MUSTER_SLOW_PATH");
  const char* pause = std::getenv("MUSTER_SLOW_MILLISECONDS");
  if (slow == nullptr || pause == nullptr) return;
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  if (readlink(link.data(), path.data(), path.size() - 1) < 0) return;
  if (!std::string_view(path.data()).starts_with(slow)) return;
  std::this_thread::sleep_for(std::chrono::milliseconds(std::strtol(pause, nullptr, 10)));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" ssize_t write(int descriptor, const void* bytes, size_t count) {
  Delay(descriptor);
  return syscall(SYS_write, descriptor, bytes, count);
}

extern "C" ssize_t pwrite64(int descriptor, const void* bytes, size_t count, off64_t offset) {
  Delay(descriptor);
  return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}

extern "C" int fsync(int descriptor) {
  Delay(descriptor);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

extern "C" int fdatasync(int descriptor) {
  Delay(descriptor);
  return static_cast<int>(syscall(SYS_fdatasync, descriptor));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
