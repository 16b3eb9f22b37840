#pragma once

#include <string>
#include <utility>

#include "core/base/status.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// A file that lists the workers' /metrics endpoints, for Prometheus' file-based service discovery.
// One thread at a time may call it.
class TargetsFile {
 public:
  // With an empty path it does nothing.
  explicit TargetsFile(std::string path) : path_(std::move(path)) {}

  // Rewrites the file if the list has changed.
  absl::Status Update(const v1::ListWorkersResponse& live);

 private:
  std::string path_;
  std::string written_;
};

}  // namespace muster
