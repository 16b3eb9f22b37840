#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace at {
class Tensor;
}  // namespace at

namespace muster {

// The collective operations (all-reduce and broadcast) of a process group: the members of one
// generation of a job. All members make the same calls in the same order, and get identical bits
// back. After an error the arguments are unchanged and the group is unusable. One thread at a time
// may call it.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces `gradients` and `tally` with their sums over the members, in a single all-reduce.
  virtual absl::Status Sum(std::span<float> gradients, std::span<float> tally) = 0;
  virtual absl::Status Sum(std::span<double> values) = 0;
  virtual absl::Status Sum(std::span<int64_t> values) = 0;
  // Replaces `bytes` with those of the member `root`.
  virtual absl::Status Broadcast(std::string& bytes, int root) = 0;

  // Starts an asynchronous all-reduce of one bucket of the gradients, which it copies at once. The
  // next Sum(gradients, tally), or SumOnDevice in a group that has it, is given the remaining
  // gradients, and also replaces each started bucket with its sum. It may throw as LibTorch does.
  virtual void BeginSum(const at::Tensor& /*gradients*/) {}

  // Whether the group implements SumOnDevice.
  virtual bool sums_on_device() const { return false; }
  // Does what Sum(gradients, tally) does, for gradients that stay on their device. It may throw as
  // LibTorch does.
  virtual absl::Status SumOnDevice(const at::Tensor& /*gradients*/, std::span<float> /*tally*/) {
    return absl::UnimplementedError("the group sums only on the host");
  }
};

// A group of one, which has nothing to exchange.
class SoloCollective : public Collective {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  absl::Status Sum(std::span<float> /*gradients*/, std::span<float> /*tally*/) override {
    return absl::OkStatus();
  }
  absl::Status Sum(std::span<double> /*values*/) override { return absl::OkStatus(); }
  absl::Status Sum(std::span<int64_t> /*values*/) override { return absl::OkStatus(); }
  absl::Status Broadcast(std::string& /*bytes*/, int /*root*/) override { return absl::OkStatus(); }
};

}  // namespace muster
