find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

muster_library(muster_stand_in PRECOMPILED muster_torch_headers BATCH 4 FOLDERS stand_in
  ALONE stand_in/cuda_rules.cc DEPS muster_engine_torch PRIVATE_DEPS muster_torch_headers)
muster_use_torch(muster_stand_in)

if(NOT MUSTER_FOR_LINT)
  add_compile_options(-O0) # Tests compile sooner, and the code under test is still as it ships.
endif()
muster_headers(muster_test_headers HEADERS <future> <gmock/gmock.h> <random> DEPS GTest::gmock)

# muster_test(NAME SOURCES ... DEPS ...)
function(muster_test target)
  muster_program(${target} tests ${ARGN}
    PRECOMPILED muster_test_headers BATCH 5 PRIVATE_DEPS GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

muster_test(core-test FOLDERS core DEPS muster_core)
set(with_torch_headers engine/replay_test.cc engine/stand_in_test.cc)
muster_test(engine-test FOLDERS engine EXCEPT engine/device_test.cc ${with_torch_headers} DEPS muster_engine_torch)
muster_test(device-test SOURCES engine/device_test.cc DEPS muster_stand_in)
if(MUSTER_TORCH AND MUSTER_CUDA_TORCH) # As in the GPU kit.
  muster_use_cuda(device-test)
endif()
muster_test(replay-test SOURCES ${with_torch_headers} DEPS muster_stand_in torch)
muster_use_torch(replay-test)
set_target_properties(replay-test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
target_compile_definitions(replay-test PRIVATE AT_PER_OPERATOR_HEADERS USE_DISTRIBUTED)

muster_test(coordinator-test FOLDERS coordinator DEPS muster_coordinator Arrow::arrow_shared)
find_package(rapidcheck CONFIG REQUIRED)
muster_test(client-test FOLDERS client SOURCES fuzz/source_fuzzer.cc DEPS muster_client rapidcheck)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  muster_program(muster-source-fuzzer tests SOURCES fuzz/source_fuzzer.cc DEPS muster_sources)
  target_link_options(muster-source-fuzzer PRIVATE -fsanitize=fuzzer)
endif()
muster_test(worker-test SOURCES worker/fit_account_test.cc worker/link_test.cc DEPS muster_worker)
# For the end-to-end tests, which pytest runs.
muster_program(muster-faulty-worker tests SOURCES worker/faulty_worker.cc DEPS muster_worker muster_stand_in)
add_library(mock-nvml MODULE worker/mock_nvml.cc)
set_target_properties(mock-nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/nvml)
muster_program(muster-simulated-workers tests SOURCES worker/simulated_workers.cc DEPS muster_worker)
