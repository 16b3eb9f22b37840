#include "engine/device/device_collective.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

#include "ATen/ops/zeros.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "engine/api/torch_guard.h"

namespace muster {
namespace {

constexpr std::chrono::seconds kAbortLimit(10);
constexpr double kSpinSeconds = 0.002;
constexpr std::chrono::microseconds kPollPause(100);

// An abort may hang, so it gets a thread of its own.
std::future<void> BeginAbort(C10dBackend ended) {
  std::promise<void> promise;
  std::future<void> aborted = promise.get_future();
  std::thread([backend = std::move(ended), promise = std::move(promise)]() mutable {
    GuardTorch([&] {
      backend->abort();
      return absl::OkStatus();
    }).IgnoreError();
    promise.set_value();
  }).detach();
  return aborted;
}

void AbortOrExit(C10dBackend ended) {
  if (BeginAbort(std::move(ended)).wait_for(kAbortLimit) == std::future_status::ready) return;
  std::fputs("the device's group cannot be aborted; ending this process\n", stderr);
  std::_Exit(EXIT_FAILURE);
}

// Polls until `work` ends, because a wait inside the backend could not be cancelled.
absl::Status Await(c10d::Work& work, const std::stop_token& stop) {
  for (const Stopwatch waited; !work.isCompleted();) {
    if (stop.stop_requested()) return absl::CancelledError("stopped");
    if (waited.Seconds() > kSpinSeconds) std::this_thread::sleep_for(kPollPause);
  }
  if (const std::exception_ptr error = work.exception()) std::rethrow_exception(error);
  work.wait();
  return absl::OkStatus();
}

class DeviceCollective : public TensorCollective {
 public:
  DeviceCollective(std::unique_ptr<Collective> host, C10dBackend backend,
                   const GlooOptions& options)
      : host_(std::move(host)),
        backend_(std::move(backend)),
        stop_(options.stop),
        stalls_(options.stalls) {}

  ~DeviceCollective() override {
    host_.reset();  // Closing it first tells the peers at once.
    AbortOrExit(std::move(backend_));
  }

  DeviceCollective(const DeviceCollective&) = delete;
  DeviceCollective& operator=(const DeviceCollective&) = delete;

  int rank() const override { return host_->rank(); }
  int size() const override { return host_->size(); }
  absl::Status Sum(std::span<double> values) override { return host_->Sum(values); }
  absl::Status Sum(std::span<int64_t> values) override { return host_->Sum(values); }
  absl::Status Broadcast(std::string& bytes, int root) override {
    return host_->Broadcast(bytes, root);
  }

  void BeginSum(const at::Tensor& gradients, const GradientLayout& /*layout*/) override {
    if (!failure_.ok() || gradients.numel() == 0) return;
    try {
      begun_.Begin(*backend_, gradients, gradients.device());
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const std::exception& error) {
      failure_ = absl::InternalError(error.what());
    }
  }

  absl::Status Sum(std::span<float> values, std::span<float> tally) override {
    const absl::Status summed = GuardTorch([this] {
      MUSTER_RETURN_IF_ERROR(failure_);
      for (const PendingSums::Sum& sum : begun_.sums()) {
        const StallMeter::Wait wait(stalls_, sum.copy.nbytes());
        MUSTER_RETURN_IF_ERROR(Await(*sum.work, stop_));
      }
      return absl::OkStatus();
    });
    if (absl::IsInternal(summed)) {
      return absl::UnavailableError(absl::StrCat("an exchange failed: ", summed.message()));
    }
    MUSTER_RETURN_IF_ERROR(summed);
    MUSTER_RETURN_IF_ERROR(host_->Sum(values, tally));
    return GuardTorch([this] {
      begun_.Commit();
      return absl::OkStatus();
    });
  }

 private:
  std::unique_ptr<Collective> host_;
  C10dBackend backend_;
  std::stop_token stop_;
  StallMeter* stalls_;
  PendingSums begun_;
  absl::Status failure_;  // The error of the first sum that could not begin.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> JoinOnDevice(std::unique_ptr<Collective> host,
                                                         const GlooOptions& options,
                                                         at::Device device, MakeBackend make) {
  // NCCL connects in its first sum, which can take longer than a group may seem stuck.
  GlooOptions patient = options;
  patient.connect_seconds = 30;
  const auto connect = [device, stop = options.stop, make = std::move(make)](const Store& store) {
    C10dBackend backend = make(store);
    const absl::Status summed = GuardTorch([&] {
      std::vector<at::Tensor> tensors = {at::zeros({1}, device)};
      return Await(*backend->allreduce(tensors), stop);
    });
    if (summed.ok() && !stop.stop_requested()) return backend;
    // The member may be in a new group by now, so this thread must never end the process.
    BeginAbort(std::move(backend));
    throw std::runtime_error(std::string(summed.message()));
  };
  MUSTER_ASSIGN_OR_RETURN(C10dBackend backend, ConnectBackend(patient, "device/", connect));
  return std::make_unique<DeviceCollective>(std::move(host), std::move(backend), options);
}

}  // namespace muster
