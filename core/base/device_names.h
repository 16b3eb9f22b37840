#pragma once

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"

// The names of devices. A worker's device is "cpu", "cuda:N" or "mps". A job may also ask for
// "cuda", which stands for any CUDA device.
namespace muster {

inline constexpr std::string_view kCpu = "cpu";

// The name without its index: "cuda" for "cuda:1".
inline std::string_view KindOfDevice(std::string_view name) {
  return name.substr(0, name.find(':'));
}

inline bool IsDeviceName(std::string_view name) {
  if (name == kCpu || name == "cuda" || name == "mps") return true;
  if (!name.starts_with("cuda:")) return false;
  const std::string_view index = name.substr(name.find(':') + 1);
  return !index.empty() && index.size() <= 3 && std::ranges::all_of(index, absl::ascii_isdigit);
}

inline bool IsAccelerator(std::string_view name) { return !name.empty() && name != kCpu; }

// Whether a worker with the device `own` can run a job that asks for `asked`. Every worker has a
// CPU too, and an empty `asked` accepts any device.
inline bool DeviceServes(std::string_view own, std::string_view asked) {
  return !IsAccelerator(asked) || own == asked || KindOfDevice(own) == asked;
}

}  // namespace muster
