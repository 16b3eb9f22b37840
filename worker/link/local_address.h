#pragma once

#include <string>

#include "core/status.h"

namespace muster {

// The IP address that this host uses to reach `coordinator`, and so the one that other workers are
// likeliest to reach it on. The host's own name often resolves to loopback instead.
absl::StatusOr<std::string> LocalAddressTowards(const std::string& coordinator);

}  // namespace muster
