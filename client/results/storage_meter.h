#pragma once

#include <mutex>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/wire/accounts.h"

namespace muster {

// A meter of the bytes and time of the writes to a results folder. Any thread may call it.
class StorageMeter {
 public:
  template <typename Write>
  absl::Status Time(size_t bytes, const Write& write) {
    const Stopwatch clock;
    absl::Status status = write();
    const std::scoped_lock lock(mutex_);
    AddWrite(bytes, clock.Seconds(), use_);
    return status;
  }

  v1::StorageUse use() const {
    const std::scoped_lock lock(mutex_);
    return use_;
  }

 private:
  mutable std::mutex mutex_;
  v1::StorageUse use_;
};

}  // namespace muster
