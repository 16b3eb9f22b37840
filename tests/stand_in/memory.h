#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"

// The stand-in's memory. Each of its storages wraps one on the host, and has an address that no
// code can read. Any thread may call these functions.
namespace muster::stand_in {

inline constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

void SetMemorySize(int64_t bytes);
int64_t FreeMemory();

// Returns a CPU tensor that shares the memory of a tensor on the stand-in.
at::Tensor HostView(const at::Tensor& tensor);

// Returns `host` as a tensor on the stand-in. If it is a view of one of `others`, which are on the
// stand-in, so is the result. Otherwise it counts as new memory, which may run out.
at::Tensor Adopt(const at::Tensor& host, at::TensorList others);

// Gives `tensor` the shape of its host view, which an operator may have resized.
void FollowView(const at::Tensor& tensor, const at::Tensor& view);

}  // namespace muster::stand_in
