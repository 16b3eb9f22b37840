muster_library(muster_files SOURCES files.cc DEPS muster_core)

muster_library(muster_wire PRECOMPILED muster_rpc_headers
  SOURCES access.cc blob_client.cc checkpoint.cc dataset.cc digest.cc inheritance.cc json.cc messages.cc
          model_card.cc rpc.cc series.cc spec_keys.cc stop_signals.cc token_tls.cc transport.cc
  DEPS muster_files muster_proto nlohmann_json::nlohmann_json
  PRIVATE_DEPS OpenSSL::Crypto)
target_compile_definitions(muster_wire PUBLIC MUSTER_VERSION="${PROJECT_VERSION}")

# What the client and the coordinator share.
muster_library(muster_arrow SOURCES arrow_stream.cc DEPS muster_core Arrow::arrow_shared)

# What the coordinator and the worker share as servers.
muster_library(muster_serving
  SOURCES logging.cc metrics_endpoint.cc
  DEPS muster_core spdlog::spdlog
  PRIVATE_DEPS absl::log_globals prometheus-cpp::pull)
