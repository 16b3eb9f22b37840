#pragma once

#include <fcntl.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/base/files.h"

namespace muster {

// A ballast file: it only takes up disk space, which is given back for writes that must work on a
// full disk. One thread at a time may call it.
class Reserve {
 public:
  explicit Reserve(File file) : file_(std::move(file)) {}

  // Grows the file to its full size, or as far as the disk allows.
  void Fill() {
    for (int64_t step = kBytes - bytes_; bytes_ < kBytes && step >= kLeastStep; step /= 2) {
      if (posix_fallocate(file_.descriptor(), bytes_, step) == 0) bytes_ += step;
    }
  }

  // Shrinks the file, by twice as much at each `attempt`, which counts from 0. Returns false if
  // nothing could be given back.
  bool Release(int attempt) {
    if (bytes_ == 0) return false;
    bytes_ = std::max<int64_t>(0, bytes_ - (int64_t{64} << 10 << attempt));
    return file_.Truncate(bytes_).ok();
  }

 private:
  static constexpr int64_t kBytes = 8 << 20;
  static constexpr int64_t kLeastStep = 4 << 10;

  File file_;
  int64_t bytes_ = 0;
};

}  // namespace muster
