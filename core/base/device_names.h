#pragma once

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"

// A worker's device is "cpu", "cuda:N" or "mps". A job may also ask for "cuda", which is any of
// them.
namespace muster {

inline constexpr std::string_view kCpu = "cpu";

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

// Every worker has a CPU too. An empty `asked` is anything.
inline bool DeviceServes(std::string_view own, std::string_view asked) {
  return !IsAccelerator(asked) || own == asked || KindOfDevice(own) == asked;
}

}  // namespace muster
