#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>

namespace muster {

// Tells any thread how long a member has been waiting for the others.
class StallMeter {
 public:
  // Lasts as long as one wait, in which `bytes` travel.
  class Wait {
   public:
    // `meter` may be null.
    Wait(StallMeter* meter, size_t bytes) : meter_(meter) {
      constexpr double kSlowestBytesPerSecond = 1e6;
      if (meter_ == nullptr) return;
      meter_->due_ = Now() + static_cast<double>(bytes) / kSlowestBytesPerSecond;
    }
    ~Wait() {
      if (meter_ != nullptr) meter_->due_ = 0;
    }
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;

   private:
    StallMeter* meter_;
  };

  // Beyond the time that the bytes could take.
  double Seconds() const {
    const double due = due_;
    return due > 0 && Now() > due ? Now() - due : 0;
  }

 private:
  static double Now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }

  std::atomic<double> due_ = 0;
};

}  // namespace muster
