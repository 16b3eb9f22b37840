# Finds LibTorch, and declares muster_use_torch and muster_use_cuda.
#
# All the sources but one are the same with and without CUDA, and LibTorch's two builds of a version
# share their ABI. So a program for GPUs is the usual objects, cuda_device.cc, and the CUDA build's
# libraries. No CUDA compiler is needed.

set(MUSTER_TORCH "" CACHE PATH "LibTorch's folder, such as PyTorch's package, if CMake should not search")
set(MUSTER_CUDA_TORCH "" CACHE PATH "The folder of the same version of LibTorch, built for CUDA")
set(MUSTER_CUDA_ROOTS "" CACHE STRING "Folders whose include/ and lib/ have CUDA, cuBLAS and NCCL")

if(MUSTER_TORCH)
  add_library(torch INTERFACE IMPORTED)
  target_link_libraries(torch INTERFACE ${MUSTER_TORCH}/lib/libtorch_cpu.so ${MUSTER_TORCH}/lib/libc10.so)
else()
  find_package(Torch CONFIG REQUIRED)
endif()

# muster_use_torch(TARGET...), for those that include Torch's headers. MUSTER_TORCH's come first,
# since the folder of the other libraries' headers may hold another LibTorch's.
function(muster_use_torch)
  if(MUSTER_TORCH)
    foreach(target ${ARGN})
      target_include_directories(${target} SYSTEM BEFORE PRIVATE
        ${MUSTER_TORCH}/include ${MUSTER_TORCH}/include/torch/csrc/api/include)
    endforeach()
  endif()
endfunction()

if(NOT MUSTER_CUDA_TORCH)
  return()
endif()

list(TRANSFORM MUSTER_CUDA_ROOTS APPEND /include OUTPUT_VARIABLE cuda_includes)
find_library(MUSTER_CUDART NAMES cudart libcudart.so.13 libcudart.so.12 NAMES_PER_DIR
  PATHS ${MUSTER_CUDA_ROOTS} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH REQUIRED)

add_library(muster_cuda OBJECT EXCLUDE_FROM_ALL)
muster_configure(muster_cuda SOURCES ${PROJECT_SOURCE_DIR}/engine/device/cuda_device.cc DEPS muster_core)
target_include_directories(muster_cuda SYSTEM BEFORE PRIVATE
  ${MUSTER_CUDA_TORCH}/include ${MUSTER_CUDA_TORCH}/include/torch/csrc/api/include ${cuda_includes})
target_compile_definitions(muster_cuda PRIVATE USE_C10D_NCCL USE_DISTRIBUTED)

# muster_use_cuda(PROGRAM): its object comes before the library that holds no_cuda.cc.
function(muster_use_cuda program)
  set(libraries ${MUSTER_CUDA_TORCH}/lib)
  target_link_libraries(${program} PRIVATE
    muster_cuda ${libraries}/libtorch_cuda.so ${libraries}/libc10_cuda.so ${MUSTER_CUDART})
  # The driver's library is not here to link against.
  target_link_options(${program} PRIVATE LINKER:--allow-shlib-undefined)
  if(NOT MUSTER_CUDA_TORCH STREQUAL MUSTER_TORCH)
    set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON EXCLUDE_FROM_ALL ON)
    target_link_options(${program} PRIVATE LINKER:-rpath,${libraries})
  endif()
endfunction()
