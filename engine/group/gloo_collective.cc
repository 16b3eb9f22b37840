#include "engine/group/gloo_collective.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "core/base/status.h"
#include "engine/api/torch_guard.h"
#include "engine/group/c10d_parts.h"
#include "torch/csrc/distributed/c10d/ProcessGroupGloo.hpp"

namespace muster {
namespace {

// The coordinator decides who is dead, so this only has to outlast the slowest member's step.
constexpr std::chrono::minutes kTimeout(30);

// Gradients of fewer bytes travel with the tally, since copying them costs less than a second call.
constexpr size_t kLeastBytesAlone = size_t{1} << 20;

class GlooCollective : public TensorCollective {
 public:
  GlooCollective(C10dBackend group, const GlooOptions& options)
      : stop_(options.stop), stalls_(options.stalls), group_(std::move(group)) {}

  ~GlooCollective() override {
    // Gloo cannot abort a call, and the group's destructor waits for it, so another thread destroys
    // the group. The call keeps its own buffer alive.
    if (abandoned_ || !begun_.sums().empty()) std::thread([group = std::move(group_)] {}).detach();
    begun_.GiveUp();
  }

  GlooCollective(const GlooCollective&) = delete;
  GlooCollective& operator=(const GlooCollective&) = delete;

  int rank() const override { return group_->getRank(); }
  int size() const override { return group_->getSize(); }

  absl::Status Sum(std::span<float> values, std::span<float> tally) override {
    std::vector<std::span<float>> parts = {values, tally};
    for (const at::Tensor& small : small_)
      parts.emplace_back(small.data_ptr<float>(), small.numel());
    absl::Status status = SumThrough(floats_, parts);
    small_.clear();
    if (!status.ok()) begun_.GiveUp();
    return status;
  }

  void BeginSum(const at::Tensor& gradients, const GradientLayout& layout) override {
    if (!gradients.is_cpu()) {
      begun_.Begin(*group_, gradients, at::kCPU);
    } else if (gradients.scalar_type() == at::kFloat && gradients.nbytes() < kLeastBytesAlone &&
               !layout.at_once) {
      small_.push_back(gradients);
    } else {
      begun_.BeginInPlace(*group_, gradients);
    }
  }

  absl::Status Sum(std::span<double> values) override {
    return SumThrough<double>(doubles_, {values});
  }
  absl::Status Sum(std::span<int64_t> values) override {
    return SumThrough<int64_t>(integers_, {values});
  }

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
  // Sums a copy of `parts`, which a call that fails or is abandoned therefore cannot touch, and
  // ends the begun sums.
  template <typename T>
  absl::Status SumThrough(at::Tensor& buffer, const std::vector<std::span<T>>& parts) {
    return GuardTorch([&] {
      int64_t count = 0;
      for (const std::span<T> part : parts) count += std::ssize(part);
      if (!buffer.defined() || buffer.numel() != count) {
        buffer = at::empty({count}, c10::CppTypeToScalarType<T>::value);
      }
      for (T* next = buffer.data_ptr<T>(); const std::span<T> part : parts)
        next = std::ranges::copy(part, next).out;
      std::vector<at::Tensor> tensors = {buffer};
      const auto last = group_->allreduce(tensors);
      for (const PendingSums::Sum& sum : begun_.sums()) {
        MUSTER_RETURN_IF_ERROR(Await(*sum.work, sum.values.nbytes()));
      }
      MUSTER_RETURN_IF_ERROR(Await(*last, count * sizeof(T)));
      begun_.Commit();
      for (const T* next = buffer.data_ptr<T>(); const std::span<T> part : parts)
        next = std::ranges::copy_n(next, std::ssize(part), part.begin()).in;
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
    abandoned_ = true;  // Later calls may still be queued.
    return absl::UnavailableError("an exchange failed: " + future->tryRetrieveErrorMessage());
  }

  std::stop_token stop_;
  StallMeter* stalls_;
  C10dBackend group_;
  std::shared_ptr<Signal> signal_ = std::make_shared<Signal>();
  PendingSums begun_;
  std::vector<at::Tensor> small_;  // The begun sums that wait for the tally.
  at::Tensor floats_;
  at::Tensor doubles_;
  at::Tensor integers_;
  bool abandoned_ = false;
};

}  // namespace

MakeBackend GlooBackend(const GlooOptions& options) {
  return [address = options.address, rank = options.rank, size = options.size](const Store& store) {
    auto settings = c10d::ProcessGroupGloo::Options::create(kTimeout);
    settings->devices = {c10d::ProcessGroupGloo::createDeviceForHostname(address)};
    settings->threads = 1;
    return C10dBackend(c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank, size, settings));
  };
}

absl::StatusOr<std::unique_ptr<Collective>> ConnectGloo(const GlooOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(C10dBackend group, ConnectBackend(options, "", GlooBackend(options)));
  return std::make_unique<GlooCollective>(std::move(group), options);
}

}  // namespace muster
