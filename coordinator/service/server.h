#pragma once

#include <memory>
#include <string>

#include "coordinator/service/coordinator.h"
#include "core/rpc/access.h"

namespace muster {

// Serves a coordinator over gRPC, with health checks and reflection, while it lives. It only adapts
// calls; the coordinator, which must outlive it, decides.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Endpoint& endpoint,
                                                       Coordinator& coordinator);
  virtual ~Server() = default;

  // With the real port, if 0 was asked for.
  virtual std::string address() const = 0;
};

}  // namespace muster
