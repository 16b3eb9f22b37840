// All of Muster that calls CUDA or NCCL.

#include "engine/device/cuda_device.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "ATen/Context.h"
#include "ATen/core/CachingHostAllocator.h"
#include "ATen/cuda/CUDAContext.h"
#include "ATen/cuda/CUDAEvent.h"
#include "ATen/cuda/CUDAGraph.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "absl/strings/escaping.h"
#include "c10/cuda/CUDAGuard.h"
#include "core/base/status.h"
#include "engine/api/torch_guard.h"
#include "engine/device/device_collective.h"
#include "torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp"
#include "torch/headeronly/version.h"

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
                                    // After a failed sum it would sleep, with a lock held.
                                    {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "0"},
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

  // A failure shows in whichever library is called next, but the stream has CUDA's own code.
  absl::Status CheckHealth() override {
    const cudaError_t error = cudaStreamSynchronize(main_);
    if (error == cudaSuccess) return absl::OkStatus();
    const std::string text = absl::StrCat("CUDA error: ", cudaGetErrorString(error));
    return error == cudaErrorAssert ? absl::InvalidArgumentError(text) : absl::InternalError(text);
  }

  // Without cuDNN's kernel, LibTorch runs such a layer cell by cell.
  bool has_bf16_rnns() const override {
    return at::detail::getCUDAHooks().supportsBFloat16RNNWithCuDNN();
  }

  // Freeing pinned memory records an event. On a device that has failed, that throws from a
  // destructor and ends the process before it has reported, so the memory is then kept.
  at::Tensor AllocateHostWords(int64_t count) override {
    at::Tensor pinned = at::empty({count}, at::TensorOptions(at::kLong).pinned_memory(true));
    const auto free = [pinned, stream = main_](void* /*data*/) mutable {
      if (cudaStreamSynchronize(stream) != cudaSuccess) pinned.unsafeReleaseTensorImpl();
    };
    return at::from_blob(pinned.data_ptr(), {count}, free, at::kLong);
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
      AbandonCapture(pool);
    }
    if (error != nullptr) std::rethrow_exception(error);
    return [graph] { graph->replay(); };
  }

  absl::StatusOr<std::unique_ptr<Collective>> Join(std::unique_ptr<Collective> group,
                                                   const GlooOptions& options) override {
    // NCCL refuses two members on one GPU, unless NCCL_HOSTID gives them two hosts. Such a group
    // sums through the host.
    const char* host = std::getenv("NCCL_HOSTID");
    std::vector<int64_t> gpus(options.size);
    gpus[options.rank] = static_cast<int64_t>(
        std::hash<std::string>()(absl::StrCat(uuid(), host == nullptr ? "" : host)));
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
  // A capture that CUDA rejects leaves the allocators and the generator capturing. The former could
  // then free nothing, and the latter would fail any dropout.
  void AbandonCapture(const c10::MempoolId_t& pool) const {
    // If the graph has ended its pools, the first call throws, and the graph will release them.
    GuardTorch([&] {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(device_.index(), pool);
      c10::cuda::CUDACachingAllocator::releasePool(device_.index(), pool);
#if TORCH_VERSION_MINOR >= 11
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(pool);
      at::getHostAllocator(at::kCUDA)->release_pool(pool);
#endif
      return absl::OkStatus();
    }).IgnoreError();
    // The end of a capture that succeeds is what resets the generator.
    GuardTorch([&] {
      const at::Tensor scratch = at::empty({1}, device_);
      at::cuda::CUDAGraph trivial;
      trivial.capture_begin(at::cuda::graph_pool_handle(), cudaStreamCaptureModeThreadLocal);
      scratch.zero_();
      trivial.capture_end();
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
