#pragma once

#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"

// The standard library's locks, with thread-safety annotations. Abseil's own are not used, because
// ThreadSanitizer cannot see into a prebuilt Abseil.
namespace muster {

class ABSL_LOCKABLE Mutex : public std::mutex {};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::scoped_lock<std::mutex> lock_;
};

class CondVar {
 public:
  void SignalAll() { changed_.notify_all(); }

  void WaitWithTimeout(Mutex& mutex, absl::Duration timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock<std::mutex> lock(mutex, std::adopt_lock);
    changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout));
    lock.release();
  }

 private:
  std::condition_variable changed_;
};

}  // namespace muster
