muster_library(muster_worker PRECOMPILED muster_rpc_headers BATCH 8
  FOLDERS link meters task job search . EXCEPT main.cc ALONE command.cc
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
