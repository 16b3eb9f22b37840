# The loop and the fused engine. No file of this library includes a Torch header.
muster_library(muster_engine HOT
  FOLDERS api samples train fused/kernels fused forecast EXCEPT api/safetensors.cc
  DEPS muster_core
  PRIVATE_DEPS hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)

# The files that include Torch's headers, which are slow to compile, and those that call them.
muster_library(muster_engine_torch
  FOLDERS group device torch EXCEPT device/cuda_device.cc
  SOURCES api/safetensors.cc
  DEPS muster_engine
  PRIVATE_DEPS nlohmann_json::nlohmann_json torch)
target_compile_definitions(muster_engine_torch PRIVATE AT_PER_OPERATOR_HEADERS USE_DISTRIBUTED)
target_compile_options(muster_engine_torch PRIVATE -Wno-maybe-uninitialized) # In c10's headers.
set_source_files_properties(group/gloo_collective.cc PROPERTIES
  COMPILE_DEFINITIONS USE_C10D_GLOO
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/group/gloo_headers)

# Each model family adds its own files to the two libraries.
file(GLOB families CONFIGURE_DEPENDS models/*/sources.cmake)
foreach(family ${families})
  include(${family})
endforeach()
