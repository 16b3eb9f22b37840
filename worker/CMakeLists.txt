muster_library(muster_worker PRECOMPILED muster_rpc_headers
  SOURCES command.cc devices.cc supervisor.cc link/agent.cc link/block_cache.cc link/generation.cc
          link/job_config.cc link/local_address.cc link/member.cc link/outbox.cc link/records.cc
          link/series_task.cc link/split_reader.cc link/state_codec.cc link/table_task.cc
          link/training.cc link/trial.cc link/worker_client.cc
          meters/fit_account.cc meters/gpu_gauge.cc meters/job_meter.cc meters/usage_watch.cc
  DEPS muster_engine_torch muster_serving muster_wire
  PRIVATE_DEPS CLI11::CLI11 ${CMAKE_DL_LIBS})

muster_program(muster-worker bin SOURCES main.cc DEPS muster_worker)

if(MUSTER_CUDA_TORCH)
  muster_program(muster-cuda-worker cuda/bin SOURCES main.cc DEPS muster_worker)
  muster_use_cuda(muster-cuda-worker)
  set_target_properties(muster-cuda-worker PROPERTIES OUTPUT_NAME muster-worker)
  # A private cluster takes its programs from the client's own folder.
  add_custom_target(cuda-programs
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:muster> $<TARGET_FILE:muster-coordinator>
            $<TARGET_FILE_DIR:muster-cuda-worker>
    DEPENDS muster muster-coordinator muster-cuda-worker)
endif()
