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

class GlooCollective : public Collective {
 public:
  explicit GlooCollective(const GlooOptions& options) : stop_(options.stop) {
    auto settings = c10d::ProcessGroupGloo::Options::create(kTimeout);
    settings->devices = {c10d::ProcessGroupGloo::createDeviceForHostname(options.address)};
    settings->threads = 1;
    group_ = c10::make_intrusive<c10d::ProcessGroupGloo>(
        c10::make_intrusive<RendezvousStore>(options.rendezvous), options.rank, options.size,
        settings);
  }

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

 private:
  // Shared with Gloo's thread, which may outlive this object.
  struct Signal {
    std::mutex mutex;
    std::condition_variable_any changed;
    bool done = false;
  };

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
      MUSTER_RETURN_IF_ERROR(AllReduce(buffer));
      std::copy_n(values, first.size(), first.begin());
      std::copy_n(values + first.size(), second.size(), second.begin());
      return absl::OkStatus();
    });
  }

  absl::Status AllReduce(const at::Tensor& buffer) {
    std::vector<at::Tensor> tensors = {buffer};
    const auto future = group_->allreduce(tensors)->getFuture();
    future->addCallback([signal = signal_](c10::ivalue::Future& /*future*/) {
      {
        const std::scoped_lock lock(signal->mutex);
        signal->done = true;
      }
      signal->changed.notify_one();
    });
    std::unique_lock lock(signal_->mutex);
    abandoned_ = !signal_->changed.wait(lock, stop_, [&] { return signal_->done; });
    if (abandoned_) return absl::CancelledError("stopped");
    signal_->done = false;
    if (!future->hasError()) return absl::OkStatus();
    return absl::UnavailableError("the all-reduce failed: " + future->tryRetrieveErrorMessage());
  }

  std::stop_token stop_;
  c10::intrusive_ptr<c10d::ProcessGroupGloo> group_;
  std::shared_ptr<Signal> signal_ = std::make_shared<Signal>();
  at::Tensor floats_;
  at::Tensor doubles_;
  bool abandoned_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> ConnectGloo(const GlooOptions& options) {
  auto group = GuardTorch([&]() -> absl::StatusOr<std::unique_ptr<Collective>> {
    return std::make_unique<GlooCollective>(options);
  });
  if (group.ok()) return group;
  return absl::UnavailableError(absl::StrCat("could not connect to the other workers from ",
                                             options.address, ": ", group.status().message()));
}

}  // namespace muster
