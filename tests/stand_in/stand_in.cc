#include "tests/stand_in/stand_in.h"

#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/detail/PrivateUse1HooksInterface.h"
#include "absl/cleanup/cleanup.h"
#include "c10/core/impl/DeviceGuardImplInterface.h"
#include "engine/device/device_collective.h"
#include "tests/stand_in/memory.h"
#include "tests/stand_in/operators.h"

namespace muster::stand_in {
namespace {

// One device, with one stream.
struct Guard : c10::impl::NoOpDeviceGuardImpl<kType> {
  at::Device getDevice() const override { return {kType, 0}; }
  at::Device exchangeDevice(at::Device /*device*/) const override { return getDevice(); }
  c10::Stream getStream(at::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, getDevice());
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
};

// Autograd counts the devices at its first pass, which may come before the stand-in is opened.
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct TorchHooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

// Takes NCCL's place: it sums the stand-in's tensors through Gloo.
class DeviceBackend : public c10d::Backend {
 public:
  DeviceBackend(C10dBackend gloo, bool abort_hangs)
      : Backend(gloo->getRank(), gloo->getSize()),
        gloo_(std::move(gloo)),
        abort_hangs_(abort_hangs) {}

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& options) override {
    TORCH_CHECK(!tensors.front().is_cpu(), "No backend type associated with device type cpu");
    std::vector<at::Tensor> views = {HostView(tensors.front())};
    return gloo_->allreduce(views, options);
  }

  void abort() override {
    while (abort_hangs_) pause();
  }

 private:
  C10dBackend gloo_;
  bool abort_hangs_;
};

class StandIn : public Device {
 public:
  explicit StandIn(Options options) : Device("standin:0"), options_(std::move(options)) {}

  std::string uuid() const override { return options_.uuid; }
  int64_t FreeBytes() override { return FreeMemory(); }
  bool ReleaseCachedMemory() override { return CheckHealth().ok(); }
  bool has_bf16_rnns() const override { return false; }

  absl::Status CheckHealth() override {
    const char* error = failure;
    if (error == nullptr) return absl::OkStatus();
    return error == kAssertFailed ? absl::InvalidArgumentError(error) : absl::InternalError(error);
  }

  Work Capture(Work work) override {
    const auto graph = std::make_shared<Graph>();
    TORCH_CHECK(capturing.exchange(graph.get()) == nullptr, "another capture is under way");
    const absl::Cleanup end = [&graph] {
      capturing = nullptr;
      graph->EndCapture();
    };
    work();
    return [graph] {
      CheckNoFailure();
      graph->Replay();
    };
  }

  absl::StatusOr<std::unique_ptr<Collective>> Join(std::unique_ptr<Collective> group,
                                                   const GlooOptions& options) override {
    const auto make = [gloo = GlooBackend(options),
                       hangs = options_.abort_hangs](const Store& store) -> C10dBackend {
      return c10::make_intrusive<DeviceBackend>(gloo(store), hangs);
    };
    return JoinOnDevice(std::move(group), options, at::Device(name()), make);
  }

 private:
  Options options_;
};

}  // namespace

std::shared_ptr<Device> Open(Options options) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    c10::register_privateuse1_backend("standin");
    at::RegisterPrivateUse1HooksInterface(new TorchHooks);
    RegisterOperators();
    RegisterCudaRules();
  });
  failure = nullptr;
  SetMemorySize(options.bytes);
  return std::make_shared<StandIn>(std::move(options));
}

void Break() { failure = "CUDA error: uncorrectable ECC error encountered"; }

}  // namespace muster::stand_in
