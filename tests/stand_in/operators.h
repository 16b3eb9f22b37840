#pragma once

#include <atomic>
#include <functional>

#include "ATen/core/ivalue.h"
#include "tests/stand_in/graph.h"

// The stand-in's operators.
namespace muster::stand_in {

inline constexpr const char* kAssertFailed = "CUDA error: device-side assert triggered";

// The error that every operator now fails with, or null.
inline std::atomic<const char*> failure;
// The graph that is being captured, or null. Autograd's thread adds to it too.
inline std::atomic<Graph*> capturing;

// Throws the error of a stand-in that has failed.
void CheckNoFailure();

// Registers the kernel that runs any operator on the CPU.
void RegisterOperators();
// Registers what CUDA has in a form of its own: recurrent layers, and autocast.
void RegisterCudaRules();

// Returns `value` with `change` applied to its tensor, or to each of its list, if they are defined.
c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& change);

}  // namespace muster::stand_in
