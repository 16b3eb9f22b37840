#pragma once

#include <chrono>

// LibTorch exports c10d::ProcessGroupGloo but ships none of Gloo's headers. This folder declares
// just enough for its header to compile, and only gloo_collective.cc sees it. Muster never makes or
// calls one of these types.
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

}  // namespace gloo
