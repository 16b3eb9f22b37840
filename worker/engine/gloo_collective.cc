#include "worker/engine/gloo_collective.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "core/status.h"
#include "torch/csrc/distributed/c10d/ProcessGroupGloo.hpp"
#include "worker/engine/torch_guard.h"

namespace muster {
namespace {

// The coordinator decides who is dead, so this only has to outlast the slowest member's step.
constexpr std::chrono::minutes kTimeout(30);

// The part of c10d's store that Gloo uses. c10d expects errors as exceptions.
class RendezvousStore : public c10d::Store {
 public:
  explicit RendezvousStore(std::shared_ptr<Rendezvous> rendezvous)
      : rendezvous_(std::move(rendezvous)) {}

  c10::intrusive_ptr<Store> clone() override {
    return c10::make_intrusive<RendezvousStore>(rendezvous_);
  }

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    Check(rendezvous_->Set(key, std::string(value.begin(), value.end())));
  }

  std::vector<uint8_t> get(const std::string& key) override {
    const absl::StatusOr<std::string> value = rendezvous_->Get(key);
    Check(value.status());
    return {value->begin(), value->end()};
  }

  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& /*timeout*/) override {
    wait(keys);
  }

  int64_t add(const std::string& /*key*/, int64_t /*value*/) override { Refuse("add"); }
  bool deleteKey(const std::string& /*key*/) override { Refuse("deleteKey"); }
  bool check(const std::vector<std::string>& /*keys*/) override { Refuse("check"); }
  int64_t getNumKeys() override { Refuse("getNumKeys"); }

 private:
  static void Check(const absl::Status& status) {
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  }

  [[noreturn]] static void Refuse(const std::string& call) {
    throw std::logic_error("the rendezvous store has no " + call);
  }

  std::shared_ptr<Rendezvous> rendezvous_;
};

using Group = c10::intrusive_ptr<c10d::ProcessGroupGloo>;

// Shared with a thread of Gloo's, which may outlive the one who waits.
class Signal {
 public:
  void Raise() {
    {
      const std::scoped_lock lock(mutex_);
      raised_ = true;
    }
    changed_.notify_one();
  }

  // Returns false if `stop` came first.
  bool Await(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return raised_; });
    return std::exchange(raised_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool raised_ = false;
};

absl::StatusOr<Group> MakeGroup(const GlooOptions& options) {
  return GuardTorch([&]() -> absl::StatusOr<Group> {
    auto settings = c10d::ProcessGroupGloo::Options::create(kTimeout);
    settings->devices = {c10d::ProcessGroupGloo::createDeviceForHostname(options.address)};
    settings->threads = 1;
    return c10::make_intrusive<c10d::ProcessGroupGloo>(
        c10::make_intrusive<RendezvousStore>(options.rendezvous), options.rank, options.size,
        settings);
  });
}

class GlooCollective : public Collective {
 public:
  GlooCollective(Group group, const GlooOptions& options)
      : stop_(options.stop), stalls_(options.stalls), group_(std::move(group)) {}

  ~GlooCollective() override {
    // Gloo cannot abort a call, and the group's destructor waits for it. It keeps its own buffer.
    if (abandoned_) std::thread([group = std::move(group_)] {}).detach();
  }

  GlooCollective(const GlooCollective&) = delete;
  GlooCollective& operator=(const GlooCollective&) = delete;

  int rank() const override { return group_->getRank(); }
  int size() const override { return group_->getSize(); }

  absl::Status Sum(std::span<float> gradients, std::span<float> tally) override {
    return SumThrough(floats_, gradients, tally);
  }

  absl::Status Sum(std::span<double> values) override { return SumThrough(doubles_, values, {}); }
  absl::Status Sum(std::span<int64_t> values) override { return SumThrough(wholes_, values, {}); }

  absl::Status Broadcast(std::string& bytes, int root) override {
    int64_t count = rank() == root ? std::ssize(bytes) : 0;
    MUSTER_RETURN_IF_ERROR(Sum(std::span(&count, 1)));
    return GuardTorch([&] {
      std::vector<at::Tensor> tensors = {at::empty({count}, at::kByte)};
      char* const data = static_cast<char*>(tensors.front().data_ptr());
      if (rank() == root) bytes.copy(data, count);
      c10d::BroadcastOptions options;
      options.rootRank = root;
      MUSTER_RETURN_IF_ERROR(Await(*group_->broadcast(tensors, options), count));
      bytes.assign(data, count);
      return absl::OkStatus();
    });
  }

 private:
  // Gloo works on a copy, so a call that fails or is abandoned cannot touch the caller's values.
  template <typename T>
  absl::Status SumThrough(at::Tensor& buffer, std::span<T> first, std::span<T> second) {
    return GuardTorch([&] {
      const int64_t count = std::ssize(first) + std::ssize(second);
      if (!buffer.defined() || buffer.numel() != count) {
        buffer = at::empty({count}, c10::CppTypeToScalarType<T>::value);
      }
      T* const values = buffer.data_ptr<T>();
      std::ranges::copy(second, std::ranges::copy(first, values).out);
      std::vector<at::Tensor> tensors = {buffer};
      MUSTER_RETURN_IF_ERROR(Await(*group_->allreduce(tensors), count * sizeof(T)));
      std::copy_n(values, first.size(), first.begin());
      std::copy_n(values + first.size(), second.size(), second.begin());
      return absl::OkStatus();
    });
  }

  absl::Status Await(c10d::Work& work, size_t bytes) {
    const auto future = work.getFuture();
    future->addCallback([signal = signal_](c10::ivalue::Future& /*future*/) { signal->Raise(); });
    const StallMeter::Wait wait(stalls_, bytes);
    abandoned_ = !signal_->Await(stop_);
    if (abandoned_) return absl::CancelledError("stopped");
    if (!future->hasError()) return absl::OkStatus();
    return absl::UnavailableError("an exchange failed: " + future->tryRetrieveErrorMessage());
  }

  std::stop_token stop_;
  StallMeter* stalls_;
  Group group_;
  std::shared_ptr<Signal> signal_ = std::make_shared<Signal>();
  at::Tensor floats_;
  at::Tensor doubles_;
  at::Tensor wholes_;
  bool abandoned_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> ConnectGloo(const GlooOptions& options) {
  struct Connection {
    Signal made;
    absl::StatusOr<Group> group;
  };
  // Connecting cannot be aborted either.
  const auto connection = std::make_shared<Connection>();
  std::thread([connection, options] {
    connection->group = MakeGroup(options);
    connection->made.Raise();
  }).detach();
  const StallMeter::Wait wait(options.stalls, 0);
  if (!connection->made.Await(options.stop)) return absl::CancelledError("stopped");
  if (connection->group.ok()) {
    return std::make_unique<GlooCollective>(*std::move(connection->group), options);
  }
  return absl::UnavailableError(absl::StrCat("could not connect to the other workers from ",
                                             options.address, ": ",
                                             connection->group.status().message()));
}

}  // namespace muster
