#include "engine/group/c10d_parts.h"

#include <chrono>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "ATen/ops/from_blob.h"
#include "c10/core/CPUAllocator.h"
#include "core/base/status.h"
#include "engine/api/torch_guard.h"

namespace muster {
namespace {

// The part of c10d's store that Gloo and NCCL use. c10d expects errors as exceptions.
class RendezvousStore : public c10d::Store {
 public:
  RendezvousStore(std::shared_ptr<Rendezvous> rendezvous, std::string prefix)
      : rendezvous_(std::move(rendezvous)), prefix_(std::move(prefix)) {}

  c10::intrusive_ptr<Store> clone() override {
    return c10::make_intrusive<RendezvousStore>(rendezvous_, prefix_);
  }

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    Check(rendezvous_->Set(prefix_ + key, std::string(value.begin(), value.end())));
  }

  std::vector<uint8_t> get(const std::string& key) override {
    const absl::StatusOr<std::string> value = rendezvous_->Get(prefix_ + key);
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
  // NCCL's watchdog asks whether a peer has posted an error. None does.
  bool check(const std::vector<std::string>& /*keys*/) override { return false; }
  int64_t getNumKeys() override { Refuse("getNumKeys"); }

 private:
  static void Check(const absl::Status& status) {
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  }

  [[noreturn]] static void Refuse(const std::string& call) {
    throw std::logic_error("the rendezvous store has no " + call);
  }

  std::shared_ptr<Rendezvous> rendezvous_;
  std::string prefix_;
};

}  // namespace

absl::Status TensorCollective::BeginHostSum(const std::shared_ptr<float>& gradients, int64_t size,
                                            const GradientLayout& layout) {
  return GuardTorch([&] {
    BeginSum(
        at::from_blob(gradients.get(), {size}, [gradients](void* /*data*/) {}, at::kFloat), layout);
    return absl::OkStatus();
  });
}

PendingSums::Sum& PendingSums::Add(const at::Tensor& values) {
  if (count_ == sums_.size()) sums_.emplace_back();
  sums_[count_].values = values;
  return sums_[count_];
}

void PendingSums::Begin(c10d::Backend& backend, const at::Tensor& values, at::Device device) {
  Sum& sum = Add(values);
  if (!sum.copy.defined() || sum.copy.sizes() != values.sizes() ||
      sum.copy.dtype() != values.dtype()) {
    sum.copy = values.new_empty(values.sizes(), values.options().device(device));
  }
  std::vector<at::Tensor> tensors = {sum.copy.copy_(values)};
  sum.work = backend.allreduce(tensors);
  ++count_;
}

void PendingSums::BeginInPlace(c10d::Backend& backend, const at::Tensor& values) {
  Sum& sum = Add(values);
  sum.copy.reset();
  // The work gets a storage of its own, which keeps this address when GiveUp changes the caller's.
  std::vector<at::Tensor> tensors = {at::from_blob(
      values.data_ptr(), values.sizes(), [values, left = left_](void* /*data*/) {},
      values.options())};
  sum.work = backend.allreduce(tensors);
  ++count_;
}

void PendingSums::Commit() {
  for (const Sum& sum : sums()) {
    if (sum.copy.defined()) sum.values.copy_(sum.copy);
  }
  count_ = 0;
}

void PendingSums::GiveUp() noexcept {
  std::set<c10::StorageImpl*> lent;
  for (const Sum& sum : sums()) {
    if (!sum.copy.defined()) lent.insert(sum.values.storage().unsafeGetStorageImpl());
  }
  for (c10::StorageImpl* storage : lent)
    left_->push_back(storage->set_data_ptr(c10::GetCPUAllocator()->allocate(storage->nbytes())));
  count_ = 0;
}

absl::StatusOr<C10dBackend> ConnectBackend(const GlooOptions& options, const std::string& prefix,
                                           MakeBackend make) {
  struct Connection {
    Signal made;
    absl::StatusOr<C10dBackend> backend;
  };
  const auto connection = std::make_shared<Connection>();
  const Store store = c10::make_intrusive<RendezvousStore>(options.rendezvous, prefix);
  std::thread([connection, store, make = std::move(make)] {
    connection->backend = GuardTorch([&]() -> absl::StatusOr<C10dBackend> { return make(store); });
    connection->made.Raise();
  }).detach();
  const StallMeter::Wait wait(options.stalls, 0, options.connect_seconds);
  if (!connection->made.Await(options.stop)) return absl::CancelledError("stopped");
  if (connection->backend.ok()) return std::move(connection->backend);
  return absl::UnavailableError(absl::StrCat("could not connect to the other workers from ",
                                             options.address, ": ",
                                             connection->backend.status().message()));
}

}  // namespace muster
