muster_library(muster_worker PRECOMPILED muster_rpc_headers
  SOURCES command.cc supervisor.cc link/agent.cc link/block_cache.cc link/generation.cc
          link/job_config.cc link/local_address.cc link/member.cc link/outbox.cc link/records.cc
          link/series_task.cc link/split_reader.cc link/state_codec.cc link/table_task.cc
          link/training.cc link/worker_client.cc
  DEPS muster_engine_torch muster_serving muster_wire
  PRIVATE_DEPS CLI11::CLI11)

muster_program(muster-worker bin SOURCES main.cc DEPS muster_worker)
