// All of Muster that calls CUDA or NCCL.

#include "engine/device/cuda_device.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <vector>

#include "ATen/Context.h"
#include "ATen/cuda/CUDAContext.h"
#include "ATen/cuda/CUDAEvent.h"
#include "ATen/cuda/CUDAGraph.h"
#include "ATen/ops/empty.h"
#include "absl/strings/escaping.h"
#include "c10/cuda/CUDAGuard.h"
#include "core/base/status.h"
#include "engine/api/torch_guard.h"
#include "engine/device/device_collective.h"
#include "torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp"

namespace muster {
namespace {

// The coordinator decides who is dead, so PyTorch's watchdog must not end the process.
constexpr std::chrono::hours kNcclTimeout(24);

void SetNcclDefaults() {
  for (const auto& [name, value] : {std::pair("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0"),
                                    {"TORCH_NCCL_ENABLE_MONITORING", "0"},
                                    {"TORCH_NCCL_DUMP_ON_TIMEOUT", "0"},
                                    {"TORCH_NCCL_PROPAGATE_ERROR", "0"},
                                    {"TORCH_NCCL_RETHROW_CUDA_ERRORS", "0"},
                                    {"TORCH_NCCL_NONBLOCKING_TIMEOUT", "60"},
                                    // Peers connect at the start, where the wait can be cancelled.
                                    {"NCCL_RUNTIME_CONNECT", "0"}}) {
    setenv(name, value, /*replace=*/0);
  }
}

class CudaDevice : public Device {
 public:
  explicit CudaDevice(const std::string& name)
      : Device(name),
        device_(name),
        main_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, device_.index())),
        side_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, device_.index())) {}

  std::string uuid() const override {
    const auto& bytes = at::cuda::getDeviceProperties(device_.index())->uuid.bytes;
    std::string text = absl::BytesToHexString({bytes, sizeof bytes});
    for (const size_t place : {20, 16, 12, 8}) text.insert(place, "-");
    return text;
  }

  // A graph cannot be captured on the default stream, so all work goes to another.
  void Enter() override {
    c10::cuda::set_device(device_.index());
    c10::cuda::setCurrentCUDAStream(main_);
  }

  int64_t FreeBytes() override {
    size_t free = 0;
    size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return static_cast<int64_t>(free);
  }

  bool ReleaseCachedMemory() override {
    return GuardTorch([this] {
             Enter();
             main_.synchronize();
             c10::cuda::CUDACachingAllocator::emptyCache();
             return absl::OkStatus();
           })
        .ok();
  }

  at::Tensor AllocateHostWords(int64_t count) override {
    return at::empty({count}, at::TensorOptions(at::kLong).pinned_memory(true));
  }

  void Upload(const at::Tensor& host, const at::Tensor& target) override {
    const c10::cuda::CUDAStreamGuard aside(side_);
    target.copy_(host, /*non_blocking=*/true);
    at::cuda::CUDAEvent arrived;
    arrived.record(side_);
    arrived.block(main_);
  }

  void Download(const at::Tensor& source, const at::Tensor& host) override {
    host.copy_(source, /*non_blocking=*/true);
  }

  Work RecordEvent() override {
    const auto event = std::make_shared<at::cuda::CUDAEvent>();
    event->record(main_);
    return [event] { event->synchronize(); };
  }

  Work Capture(Work work) override {
    main_.synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();  // The graph takes a pool of its own.
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    // In this mode NCCL's watchdog may go on calling CUDA.
    const auto pool = at::cuda::graph_pool_handle();
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    try {
      graph->capture_end();
    } catch (const c10::Error&) {
      if (error == nullptr) error = std::current_exception();
      AbandonPool(pool);
    }
    if (error != nullptr) std::rethrow_exception(error);
    return [graph] { graph->replay(); };
  }

  absl::StatusOr<std::unique_ptr<Collective>> Join(std::unique_ptr<Collective> group,
                                                   const GlooOptions& options) override {
    // NCCL refuses two members on one GPU. Such a group sums through the host.
    std::vector<int64_t> gpus(options.size);
    std::memcpy(&gpus[options.rank], at::cuda::getDeviceProperties(device_.index())->uuid.bytes,
                sizeof(int64_t));
    MUSTER_RETURN_IF_ERROR(group->Sum(std::span(gpus)));
    std::ranges::sort(gpus);
    if (std::ranges::adjacent_find(gpus) != gpus.end()) return group;

    return JoinOnDevice(std::move(group), options, device_,
                        [device = device_, options](const Store& store) -> C10dBackend {
                          c10::cuda::set_device(device.index());
                          const auto settings = c10d::ProcessGroupNCCL::Options::create();
                          settings->timeout = kNcclTimeout;
                          // NCCL's stream comes from another pool than `main_`, which must not
                          // queue behind a sum that hangs.
                          settings->is_high_priority_stream = true;
                          // A blocking communicator could not be aborted.
                          settings->config.blocking = 0;
                          return c10::make_intrusive<c10d::ProcessGroupNCCL>(
                              store, options.rank, options.size, settings);
                        });
  }

 private:
  // A capture that CUDA rejects leaves the allocator capturing, and so unable to free anything.
  void AbandonPool(const c10::MempoolId_t& pool) const {
    GuardTorch([&] {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(device_.index(), pool);
      c10::cuda::CUDACachingAllocator::releasePool(device_.index(), pool);
      return absl::OkStatus();
    }).IgnoreError();
  }

  at::Device device_;
  c10::cuda::CUDAStream main_;
  c10::cuda::CUDAStream side_;
};

}  // namespace

int CountCudaDevices() { return c10::cuda::device_count(); }

std::string WhyNoGpu() { return "Check NVIDIA's driver, and CUDA_VISIBLE_DEVICES."; }

std::shared_ptr<Device> OpenCudaDevice(const std::string& name) {
  SetNcclDefaults();
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::globalContext().setAllowTF32CuDNN(false);  // So that float32 means what it does on a CPU.
  return std::make_shared<CudaDevice>(name);
}

}  // namespace muster
