muster_program(muster-fma-peak tools SOURCES fma_peak.cc DEPS muster_engine)
muster_program(muster-device-steps tools SOURCES device_steps.cc DEPS muster_engine_torch)
if(MUSTER_TORCH AND MUSTER_CUDA_TORCH) # As in the GPU kit.
  muster_use_cuda(muster-device-steps)
endif()

muster_program(muster-unmeasured-worker tools SOURCES unmeasured_worker.cc DEPS muster_worker)
add_library(muster-slow-storage MODULE slow_storage.cc)
set_target_properties(muster-slow-storage PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
