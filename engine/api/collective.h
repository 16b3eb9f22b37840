#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace at {
class Tensor;
}  // namespace at

namespace muster {

// The place of a weight matrix's gradients in a flat buffer. What lies between its rows is zero.
struct GradientMatrix {
  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  int64_t end() const { return offset + (rows - 1) * stride + columns; }
};

// Returns the matrix of a dense tensor, which has a row for each index of the first dimension.
inline GradientMatrix MatrixOf(int64_t offset, std::span<const int64_t> shape) {
  int64_t columns = 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) columns *= shape[axis];
  return {offset, shape.empty() ? 1 : shape.front(), columns, columns};
}

// What a flat buffer holds, and how a group may sum it.
struct GradientLayout {
  std::vector<GradientMatrix> matrices;  // In order.
  bool exact = false;                    // The values are no gradients, and must not be compressed.
  bool at_once = false;  // However few they are, the sum should not wait to travel with the tally.
};

// The collective operations (all-reduce and broadcast) of a process group: the members of one
// generation of a job. All members make the same calls in the same order, and get identical bits
// back. After an error the arguments are unchanged, but for begun sums, and the group is unusable.
// One thread at a time may call it.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces `values` and `tally` with their exact sums over the members, and ends the sums that
  // have begun. After any of those, `tally` starts with the step's loss and its samples' weight.
  virtual absl::Status Sum(std::span<float> values, std::span<float> tally) = 0;
  virtual absl::Status Sum(std::span<double> values) = 0;
  virtual absl::Status Sum(std::span<int64_t> values) = 0;
  // Replaces `bytes` with those of the member `root`.
  virtual absl::Status Broadcast(std::string& bytes, int root) = 0;

  // Starts an asynchronous all-reduce of flat gradients, which the next Sum of floats ends. Members
  // begin the same parts in each step. Those on the CPU are summed in place, so the caller must not
  // touch them until then. After an error, their storage has new memory with any values. It may
  // throw as LibTorch does.
  virtual void BeginSum(const at::Tensor& /*gradients*/, const GradientLayout& /*layout*/) {}
  // Does the same for a caller without LibTorch. After an error, the group may still write to the
  // `size` floats for as long as it shares them.
  virtual absl::Status BeginHostSum(const std::shared_ptr<float>& /*gradients*/, int64_t /*size*/,
                                    const GradientLayout& /*layout*/) {
    return absl::OkStatus();
  }
};

// A group of one, which has nothing to exchange.
class SoloCollective : public Collective {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  absl::Status Sum(std::span<float> /*values*/, std::span<float> /*tally*/) override {
    return absl::OkStatus();
  }
  absl::Status Sum(std::span<double> /*values*/) override { return absl::OkStatus(); }
  absl::Status Sum(std::span<int64_t> /*values*/) override { return absl::OkStatus(); }
  absl::Status Broadcast(std::string& /*bytes*/, int /*root*/) override { return absl::OkStatus(); }
};

}  // namespace muster
