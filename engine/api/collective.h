#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace at {
class Tensor;
}  // namespace at

namespace muster {

// The members of one generation of a job. All of them make the same calls in the same order, and
// get the same bits back. After an error the arguments are unchanged and the group is unusable.
// One thread at a time.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces both with their sums over the members, in a single all-reduce.
  virtual absl::Status Sum(std::span<float> gradients, std::span<float> tally) = 0;
  virtual absl::Status Sum(std::span<double> values) = 0;
  virtual absl::Status Sum(std::span<int64_t> values) = 0;
  // Replaces `bytes` with those of the member `root`.
  virtual absl::Status Broadcast(std::string& bytes, int root) = 0;

  // Begins to sum a part of the gradients, beside the caller's work. It copies them at once. The
  // next sum of gradients and a tally, which is given the rest, replaces them too. It may throw as
  // LibTorch does.
  virtual void BeginSum(const at::Tensor& /*gradients*/) {}

  // The first Sum, for gradients that stay on their device. It may throw as LibTorch does.
  virtual bool sums_on_device() const { return false; }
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
