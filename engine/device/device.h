#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/group/gloo_collective.h"

namespace at {
class Tensor;
}  // namespace at

// The Device interface: an accelerator's memory, transfers and graph capture.
namespace muster {

// An accelerator, such as a GPU. This base class uses plain synchronous calls, and so serves for
// any device that LibTorch has, the CPU included. One thread at a time may use it. Calls may throw
// as LibTorch's do.
class Device {
 public:
  using Work = std::function<void()>;

  // `name` is LibTorch's name for the device, such as "cuda:0".
  explicit Device(std::string name) : name_(std::move(name)) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  // The UUID of an NVIDIA GPU, in the form 8-4-4-4-12. It is empty for any other device.
  virtual std::string uuid() const { return ""; }

  // Makes this the calling thread's current device. A thread calls it before it uses the device.
  virtual void Enter() {}
  virtual int64_t FreeBytes() { return int64_t{1} << 30; }
  // Frees the cached memory that no tensor holds. Returns false if an error has left the device
  // unusable for this process.
  virtual bool ReleaseCachedMemory() { return true; }
  // Waits for the queued work, and returns the error that has left the device unusable for this
  // process, if there is one. It is INVALID_ARGUMENT if a kernel's assertion failed, as one does on
  // an index out of range, and otherwise INTERNAL.
  virtual absl::Status CheckHealth() { return absl::OkStatus(); }

  // Whether recurrent layers are as fast in bfloat16 as in float32.
  virtual bool has_bf16_rnns() const { return true; }

  // Returns `count` int64s of host memory. A GPU pins them, so that Upload and Download need not
  // wait.
  virtual at::Tensor AllocateHostWords(int64_t count);
  // Copies `host` to `target`. The copy may overlap queued work, so none of that may use `target`.
  virtual void Upload(const at::Tensor& host, const at::Tensor& target);
  virtual void Download(const at::Tensor& source, const at::Tensor& host);
  // Records an event, and returns a function that waits for all the work queued before it.
  virtual Work RecordEvent() {
    return [] {};
  }

  // Captures `work` as a graph without running it, and returns a cheaper function that replays it.
  // `work` must have run before, use the same tensors each time, and never read a value back.
  virtual Work Capture(Work work) { return work; }
  bool captures() const { return captures_; }
  void StopCapturing() { captures_ = false; }

  // Adds the device's own all-reduce of gradients, such as NCCL's, to `group`, if it has one.
  virtual absl::StatusOr<std::unique_ptr<Collective>> Join(std::unique_ptr<Collective> group,
                                                           const GlooOptions& /*options*/) {
    return group;
  }

 private:
  std::string name_;
  bool captures_ = true;
};

// Lists this machine's devices besides the CPU, as in "cuda:0" or "mps". A process that has called
// it must not fork children that use them.
std::vector<std::string> ListDevices();

// Opens a device by a name that ListDevices gives.
absl::StatusOr<std::shared_ptr<Device>> OpenDevice(const std::string& name);

}  // namespace muster
