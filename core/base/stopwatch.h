#pragma once

#include <chrono>

namespace muster {

// Measures wall time on the monotonic clock.
class Stopwatch {
 public:
  // The seconds since the last lap, or since construction.
  double Lap() {
    const Clock::time_point before = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - before).count();
  }

  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace muster
