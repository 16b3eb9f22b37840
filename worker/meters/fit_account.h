#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/stopwatch.h"
#include "engine/api/collective.h"
#include "engine/api/time_account.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// One member's account of its training, across generations. Describe is for any thread, and the
// rest for the one that trains, which must also destroy it.
//
// An exchange is part transfer, and part waiting for the slowest member. The last to arrive waits
// for the transfer alone, so the members compare their waits now and then: the shortest in each
// step is its all-reduce. That takes no common clock and no barrier.
class FitAccount {
 public:
  // Before a generation's first step. The first call opens the account.
  void Begin();
  // When a generation ends before the job does.
  void Interrupt();

  // After each step. `data_wait` is all the time for which batching has waited so far.
  void AddStep(int64_t samples, double data_wait);
  // Has Describe include all up to the thread's last change of activity.
  void Publish();
  // Every member calls it after each step, and `last` is the same for all.
  absl::Status CompareWaits(Collective& group, bool last);

  void Describe(v1::Measured& measured) const;

 private:
  struct Figures {
    TimeAccount::Totals totals;
    int64_t steps = 0;
    int64_t samples = 0;
    double data_wait = 0;
    double peer_wait = 0;
    double broken_exchanges = 0;  // They count as regrouping.
  };

  std::optional<TimeAccount> account_;
  Figures figures_;
  double exchanged_ = 0;  // Up to the last step.

  // Since the last comparison.
  std::vector<double> waits_;
  Stopwatch compared_;
  size_t stride_ = 1;  // The steps up to the next.

  mutable std::mutex mutex_;
  Figures published_;
};

}  // namespace muster
