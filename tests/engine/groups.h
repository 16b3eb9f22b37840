#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "engine/group/gloo_collective.h"
#include "tests/expect.h"

// Members that are threads, each with its own Gloo connections.
namespace muster {

class MemoryRendezvous : public Rendezvous {
 public:
  absl::Status Set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    values_[key] = value;
    changed_.notify_all();
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Get(const std::string& key) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return values_.contains(key); });
    return values_[key];
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

// Calls `call(rank)` for all ranks at once.
template <typename Call>
auto ForRanks(int size, const Call& call) {
  std::vector<std::future<decltype(call(0))>> futures(size);
  for (int rank = 0; rank < size; ++rank)
    futures[rank] = std::async(std::launch::async, call, rank);
  std::vector<decltype(call(0))> results(size);
  for (int rank = 0; rank < size; ++rank) results[rank] = futures[rank].get();
  return results;
}

inline std::vector<std::unique_ptr<Collective>> Connect(int size,
                                                        const std::stop_token& stop = {}) {
  const auto rendezvous = std::make_shared<MemoryRendezvous>();
  return ForRanks(size, [&](int rank) {
    return Must(ConnectGloo({rank, size, "127.0.0.1", rendezvous, stop}));
  });
}

}  // namespace muster
