#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"

// Network addresses, which are HOST:PORT or unix:PATH.
namespace muster {

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:7470";

inline bool IsUnixAddress(std::string_view address) { return address.starts_with("unix:"); }

// All of HOST:PORT before the last colon.
inline std::string_view HostOf(std::string_view address) {
  return address.substr(0, address.rfind(':'));
}

// HostOf, without the brackets of an IPv6 address.
inline std::string BareHostOf(std::string_view address) {
  return std::string(absl::StripSuffix(absl::StripPrefix(HostOf(address), "["), "]"));
}

inline std::string PortOf(std::string_view address) {
  return std::string(address.substr(address.rfind(':') + 1));
}

// Fails unless `address` is HOST:PORT or unix:PATH.
inline absl::Status CheckAddress(std::string_view address) {
  const std::string_view host = HostOf(address);
  uint32_t port = 0;
  if (IsUnixAddress(address) ||
      (!host.empty() && host != address && host.find('/') == std::string_view::npos &&
       absl::SimpleAtoi(address.substr(host.size() + 1), &port) && port <= UINT16_MAX)) {
    return absl::OkStatus();
  }
  return Invalid("expected HOST:PORT, such as ", kDefaultAddress, ", but got \"", address, "\"");
}

}  // namespace muster
