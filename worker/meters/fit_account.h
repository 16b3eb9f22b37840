#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/stopwatch.h"
#include "engine/api/collective.h"
#include "engine/api/time_account.h"
#include "engine/group/exchange.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// One member's time account: how its training time divides among activities, across generations.
// Any thread may call Describe. Only the thread that trains may call the other methods, and it must
// also destroy the account.
//
// An exchange is part transfer, and part waiting for the slowest member. The last to arrive waits
// for the transfer alone, so the members compare their waits now and then: the shortest in each
// step is its all-reduce. That takes no common clock and no barrier.
class FitAccount {
 public:
  // Call it before a generation's first step. The first call opens the account.
  void Begin();
  // Call it when a generation ends before the job does.
  void Interrupt();

  // Call it after each step. `data_wait` is all the time for which batching has waited so far.
  void AddStep(int64_t samples, double data_wait);
  // For an exchange to add to.
  ExchangedBytes& exchanged_bytes() { return counters_.bytes; }
  // Makes Describe include the time up to the training thread's last change of activity.
  void Publish();
  // Compares the members' waits, if that is due or this step is the `last`. Every member must call
  // it after each step, and all must agree on `last`.
  absl::Status CompareWaits(Collective& group, bool last);

  // Writes the account, as it was last published, to `measured`.
  void Describe(v1::Measured& measured) const;

 private:
  struct Counters {
    TimeAccount::Totals totals;
    int64_t steps = 0;
    int64_t samples = 0;
    double data_wait = 0;
    double peer_wait = 0;
    double broken_exchanges = 0;  // Seconds in interrupted exchanges. They count as regrouping.
    ExchangedBytes bytes;
  };

  std::optional<TimeAccount> account_;
  Counters counters_;
  double exchanged_ = 0;  // The seconds spent in exchanges, up to the last step.

  std::vector<double> waits_;  // Each step's exchange time since the last comparison.
  Stopwatch compared_;         // The time since the last comparison.
  size_t stride_ = 1;          // The number of steps from one comparison to the next.

  mutable std::mutex mutex_;
  Counters published_;
};

}  // namespace muster
