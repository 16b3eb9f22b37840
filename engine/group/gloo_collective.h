#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "engine/api/collective.h"
#include "engine/api/stall_meter.h"

// The Collective that runs over Gloo, PyTorch's library of collectives for the CPU.
namespace muster {

// The key-value store where the members of one generation leave their addresses for each other. A
// connection that was given up may still call it, from a thread of its own.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;
  virtual absl::Status Set(const std::string& key, const std::string& value) = 0;
  // Waits until some member has set `key`.
  virtual absl::StatusOr<std::string> Get(const std::string& key) = 0;
};

// How one member joins its group.
struct GlooOptions {
  int rank = 0;
  int size = 1;
  std::string address;  // The local address to listen on, which the other members must reach.
  std::shared_ptr<Rendezvous> rendezvous;
  std::stop_token stop;          // Ends any wait for the other members, with CANCELLED.
  StallMeter* stalls = nullptr;  // Borrowed, and may be null.
  double connect_seconds = 0;    // How long connecting may take before it counts as a stall.
};

// Connects to the other members through c10d's Gloo backend. A member that goes away makes calls
// fail with UNAVAILABLE.
absl::StatusOr<std::unique_ptr<Collective>> ConnectGloo(const GlooOptions& options);

}  // namespace muster
