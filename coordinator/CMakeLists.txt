muster_library(muster_coordinator PRECOMPILED muster_rpc_headers
  SOURCES audit.cc blob_store.cc coordinator.cc fit_schema.cc ingest.cc job_metrics.cc job_table.cc
          placement.cc prepare.cc roster.cc schema_notices.cc server.cc spec_rules.cc state_store.cc
  DEPS muster_serving muster_wire absl::random_random absl::synchronization
  PRIVATE_DEPS Arrow::arrow_shared SQLite3::SQLite3 gRPC::grpc++_reflection)

muster_program(muster-coordinator bin PRECOMPILED muster_rpc_headers SOURCES main.cc DEPS muster_coordinator CLI11::CLI11)
