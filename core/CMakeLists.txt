muster_library(muster_core HOT
  FOLDERS base order data series EXCEPT base/logging.cc
  DEPS Threads::Threads absl::flat_hash_map absl::status absl::statusor absl::str_format
       absl::strings absl::time)
if(MUSTER_ENGINE_ONLY)
  return()
endif()

muster_library(muster_wire PRECOMPILED muster_rpc_headers
  FOLDERS wire rpc EXCEPT wire/arrow_stream.cc rpc/metrics_endpoint.cc
  DEPS muster_core muster_proto nlohmann_json::nlohmann_json
  PRIVATE_DEPS OpenSSL::Crypto)
target_compile_definitions(muster_wire PUBLIC MUSTER_VERSION="${PROJECT_VERSION}")

# What the client and the coordinator share.
muster_library(muster_arrow SOURCES wire/arrow_stream.cc DEPS muster_core Arrow::arrow_shared)

# What the coordinator and the worker share as servers.
muster_library(muster_serving
  SOURCES base/logging.cc rpc/metrics_endpoint.cc
  DEPS muster_core spdlog::spdlog
  PRIVATE_DEPS absl::log_globals prometheus-cpp::pull)
