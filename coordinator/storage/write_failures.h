#pragma once

#include <cstdint>
#include <string>

#include "core/base/mutex.h"
#include "core/base/status.h"

namespace muster {

// A counter of the failed writes to the state folder, with the last one's message. Any thread may
// call it.
class WriteFailures {
 public:
  struct Tally {
    int64_t count = 0;
    std::string last;
  };

  // Returns `status`, and counts it unless it is OK.
  absl::Status Note(absl::Status status) {
    if (status.ok()) return status;
    const MutexLock lock(mutex_);
    tally_ = {tally_.count + 1, std::string(status.message())};
    return status;
  }

  Tally tally() const {
    const MutexLock lock(mutex_);
    return tally_;
  }

 private:
  mutable Mutex mutex_;
  Tally tally_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
