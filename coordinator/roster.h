#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/random/random.h"
#include "absl/time/time.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The live workers. It is not stored: workers register again with a new coordinator. One thread at
// a time.
class Roster {
 public:
  struct Worker {
    uint64_t token = 0;
    std::string name;
    std::string device;
    int threads = 1;
    std::string job_id;      // Empty when idle. It outlasts the job until the worker has left that.
    absl::Duration silence;  // Since its last heartbeat.
  };

  // Names the worker after its host, with the lowest number that is free.
  const Worker& Add(const v1::RegisterRequest& request);
  void Remove(uint64_t token);

  // Null if there is none. Add and Remove invalidate the pointer.
  Worker* Find(uint64_t token);

  // In order of registration.
  std::vector<Worker>& workers() { return workers_; }

 private:
  std::vector<Worker> workers_;
  absl::BitGen random_;
};

}  // namespace muster
