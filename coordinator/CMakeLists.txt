muster_library(muster_coordinator PRECOMPILED muster_rpc_headers BATCH 7
  FOLDERS storage spec jobs table series/times series plan scheduling service
  DEPS muster_serving muster_wire absl::random_random
  PRIVATE_DEPS muster_arrow muster_image SQLite3::SQLite3 gRPC::grpc gRPC::grpc++_reflection)
muster_hot_sources(storage/arrow_columns.cc storage/ingest.cc)

muster_program(muster-coordinator bin PRECOMPILED muster_rpc_headers SOURCES main.cc DEPS muster_coordinator CLI11::CLI11)
