#pragma once

#include <memory>

namespace torch {
class Library;
}  // namespace torch

namespace muster {

// While it lives, the fused engine's kernels stand in for the slowest of LibTorch's on the CPU, in
// the whole process:
// - dropout's masks, whose draws then differ from PyTorch's but follow the same seed;
// - most matrix products on AMD's processors, where MKL is not at its best.
class FastKernels {
 public:
  FastKernels();
  ~FastKernels();

 private:
  std::unique_ptr<torch::Library> library_;
};

}  // namespace muster
