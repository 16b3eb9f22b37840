#pragma once

#include <string>

#include "core/base/status.h"

namespace muster {

// The IP address that this host uses to reach `coordinator`, and so the one that other workers are
// likeliest to reach it on. The host's own name often resolves to loopback instead.
absl::StatusOr<std::string> LocalAddressTowards(const std::string& coordinator);

// The name of that address's interface, or nothing if it cannot be found.
std::string InterfaceTowards(const std::string& coordinator);

// `listening`, which is HOST:PORT or empty, with that address in place of a host that stands for
// all. Empty if it is on loopback and the coordinator is not.
absl::StatusOr<std::string> AsOthersReach(const std::string& listening,
                                          const std::string& coordinator);

}  // namespace muster
