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

namespace muster {

// Something that computes beside the host. This base does all of it plainly, and so serves for any
// device that LibTorch has, the CPU included. Calls may throw as LibTorch's do.
class Device {
 public:
  using Work = std::function<void()>;

  // `name` is LibTorch's.
  explicit Device(std::string name) : name_(std::move(name)) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  // Of an NVIDIA GPU, in the form 8-4-4-4-12. Empty for any other device.
  virtual std::string uuid() const { return ""; }

  // A thread calls this before it uses the device. One thread at a time may.
  virtual void Enter() {}
  virtual int64_t FreeBytes() { return int64_t{1} << 30; }
  // Gives back the memory that no tensor holds. Returns false if an error has ruined the device for
  // this process.
  virtual bool Tidy() { return true; }

  // Int64s on the host, which Upload and Download can move without waiting.
  virtual at::Tensor HostWords(int64_t count);
  // It may run beside the work that is under way, so none of that may use `target`.
  virtual void Upload(const at::Tensor& host, const at::Tensor& target);
  virtual void Download(const at::Tensor& source, const at::Tensor& host);
  // Returns what waits for all the work so far.
  virtual Work Mark() {
    return [] {};
  }

  // Returns what does the same as `work` more cheaply, without doing it. `work` must have run
  // before, use the same tensors each time, and never read a value back.
  virtual Work Capture(Work work) { return work; }
  bool captures() const { return captures_; }
  void StopCapturing() { captures_ = false; }

  // Adds the device's own way of summing gradients to a group, if it has one.
  virtual absl::StatusOr<std::unique_ptr<Collective>> Join(std::unique_ptr<Collective> group,
                                                           const GlooOptions& /*options*/) {
    return group;
  }

 private:
  std::string name_;
  bool captures_ = true;
};

// This machine's devices besides the CPU, as in "cuda:0" or "mps". A process that has asked must
// not fork children that use them.
std::vector<std::string> ListDevices();

// Of a name that ListDevices gives.
absl::StatusOr<std::shared_ptr<Device>> OpenDevice(const std::string& name);

}  // namespace muster
