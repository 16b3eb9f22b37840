#pragma once

#include <memory>
#include <thread>

#include "client/cluster/cluster.h"
#include "client/submit/live_source.h"

namespace muster {

// Feeds a job its live source in the background, for as long as it lives and the job wants more. If
// the source fails, it tells the coordinator, and the job's failure says why. It owns two threads:
// one follows what the job wants, and the other reads and uploads.
class Feeder {
 public:
  // `next` has the job's id, the feeder's, and the number of the next offer. `next_row` is the
  // answer to the last.
  Feeder(const Cluster& cluster, std::shared_ptr<LiveSource> source,
         const v1::AddSegmentRequest& next, int64_t next_row);
  ~Feeder();
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::jthread follower_;
  std::shared_ptr<std::thread> reader_;
};

}  // namespace muster
