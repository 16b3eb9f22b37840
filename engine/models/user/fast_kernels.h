#pragma once

#include <memory>

namespace torch {
class Library;
}  // namespace torch

namespace muster {

// A guard that overrides LibTorch's slowest CPU kernels with the fused engine's, in the whole
// process, while it lives. It overrides:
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
