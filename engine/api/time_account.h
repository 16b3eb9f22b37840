#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/base/stopwatch.h"

namespace muster {

enum class Activity : uint8_t {
  kBatching,  // With any wait for data.
  kForward,
  kBackward,
  kDevice,    // Work that a device does in one piece.
  kExchange,  // With any wait for the other members.
  kOptimizer,
  kCheckpoint,
  kRegroup,
  kReporting,
  kValidation,
  kOther
};

// Divides one thread's wall time among activities. The thread is always in exactly one, so they add
// up to the whole. A thread may have one account at a time, and only it may use that.
class TimeAccount {
 public:
  class Totals {
   public:
    double& operator[](Activity activity) { return seconds_[static_cast<size_t>(activity)]; }
    double operator[](Activity activity) const { return seconds_[static_cast<size_t>(activity)]; }

   private:
    std::array<double, static_cast<size_t>(Activity::kOther) + 1> seconds_{};
  };

  TimeAccount() { Own() = this; }
  ~TimeAccount() { Own() = nullptr; }
  TimeAccount(const TimeAccount&) = delete;
  TimeAccount& operator=(const TimeAccount&) = delete;

  // Up to the last change of activity.
  const Totals& totals() const { return totals_; }

  // Books the calling thread's time to `activity` from now on, if the thread has an account. So
  // where a team shares a pass, the thread that leads it stands for all.
  static void Spend(Activity activity) {
    if (TimeAccount* account = Own()) {
      account->totals_[std::exchange(account->activity_, activity)] += account->clock_.Lap();
    }
  }

 private:
  static TimeAccount*& Own() {
    static thread_local TimeAccount* account = nullptr;
    return account;
  }

  Stopwatch clock_;
  Activity activity_ = Activity::kOther;
  Totals totals_;
};

}  // namespace muster
