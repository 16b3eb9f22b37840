# The loop and the fused engine. No file of this library includes a Torch header.
muster_headers(muster_engine_headers HOT DEPS OpenMP::OpenMP_CXX)
muster_library(muster_engine HOT PRECOMPILED muster_engine_headers BATCH 6
  FOLDERS api samples train fused/kernels fused tables forecast ensembles EXCEPT api/safetensors.cc
  ALONE fused/kernels/kernels.cc
  DEPS muster_core muster_image
  PRIVATE_DEPS hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)

# The files that include Torch's headers, which are slow to compile, and those that call them.
muster_headers(muster_torch_headers
  HEADERS <ATen/Context.h> <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <ATen/core/ivalue.h>
          <ATen/ops/empty.h> <ATen/ops/from_blob.h> <ATen/ops/zeros.h> <nlohmann/json.hpp>
  DEPS nlohmann_json::nlohmann_json torch)
target_compile_definitions(muster_torch_headers PUBLIC AT_PER_OPERATOR_HEADERS USE_C10D_GLOO USE_DISTRIBUTED)
target_compile_options(muster_torch_headers PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>) # In c10.
# no_cuda.cc must be an object of its own, for cuda_device.cc to take its place.
muster_library(muster_engine_torch PRECOMPILED muster_torch_headers BATCH 4
  FOLDERS group device torch EXCEPT device/cuda_device.cc ALONE device/no_cuda.cc
  SOURCES api/safetensors.cc
  DEPS muster_engine
  PRIVATE_DEPS muster_torch_headers)
target_include_directories(muster_engine_torch PRIVATE group/gloo_headers)
muster_use_torch(muster_torch_headers muster_engine_torch)

# Each model family adds its own files to the two libraries.
file(GLOB families CONFIGURE_DEPENDS models/*/sources.cmake)
foreach(family ${families})
  include(${family})
endforeach()
