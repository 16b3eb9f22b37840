#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/device/device.h"

// A test double for a GPU, through LibTorch's PrivateUse1 backend. It computes with the CPU's
// kernels, but has memory of its own, and refuses what CUDA would refuse:
// - host code that reads its memory crashes;
// - an operator fails if its tensors are on both sides;
// - a captured graph replays the recorded operators alone, and cannot read a value back;
// - an index out of range leaves the device unusable;
// - recurrent layers have cuDNN's limits.
// Its work is synchronous, so it shows no fault of streams, and it says nothing of speed.
namespace muster::stand_in {

struct Options {
  std::string uuid;
  int64_t bytes = int64_t{4} << 30;  // The size of its memory.
  bool abort_hangs = false;          // Whether leaving a group never ends, as can happen with NCCL.
};

// A process has one stand-in, whose memory all the results share. Opening it mends any failure.
std::shared_ptr<Device> Open(Options options = {});

// Makes the stand-in fail for good, as a GPU with a fault in its hardware does.
void Break();

}  // namespace muster::stand_in
