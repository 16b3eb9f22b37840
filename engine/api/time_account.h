#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/base/stopwatch.h"

// A profile of the training thread: how its wall time divides among activities.
namespace muster {

enum class Activity : uint8_t {
  kBatching,  // Includes any wait for data.
  kForward,
  kBackward,
  kDevice,    // Work that a device does in one piece.
  kExchange,  // Includes any wait for the other members.
  kOptimizer,
  kCheckpoint,
  kRegroup,
  kReporting,
  kSource,  // Waiting for a live source's next segment.
  kValidation,
  kOther
};

// Divides one thread's wall time among activities. The thread is always in exactly one, so they add
// up to the whole. A thread may have one account at a time, which no other thread may use.
class TimeAccount {
 public:
  // The seconds spent in each activity.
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

  // The totals as of the last change of activity.
  const Totals& totals() const { return totals_; }

  // Charges the calling thread's time to `activity` from now on, if the thread has an account.
  // Where several threads share a computation, the one that leads it therefore stands for all.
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
