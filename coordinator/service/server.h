#pragma once

#include <memory>
#include <string>

#include "coordinator/service/coordinator.h"
#include "core/rpc/access.h"

namespace muster {

// The gRPC server, with health checks and reflection, which serves until it is destroyed. It only
// forwards calls to the coordinator, which must outlive it.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Endpoint& endpoint,
                                                       Coordinator& coordinator);
  virtual ~Server() = default;

  // The address that it listens on, with the real port if port 0 was asked for.
  virtual std::string address() const = 0;
};

}  // namespace muster
