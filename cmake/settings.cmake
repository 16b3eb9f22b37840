# Compiler settings, and the functions that declare the project's targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # The scan would preprocess every file twice.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Most of the code is not hot, and compiles much sooner at -O1. Targets marked HOT get -O3.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
add_link_options(LINKER:--as-needed)

set(MUSTER_SANITIZE "" CACHE STRING "What to pass to -fsanitize")
set(muster_hot_level -O3)
if(MUSTER_SANITIZE)
  # Instrumented code is far slower to optimize than to run.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
  set(muster_hot_level -O1)
  # The definition keeps Abseil's containers to the layout of the prebuilt library.
  add_compile_options(-fsanitize=${MUSTER_SANITIZE} -g1 -fno-omit-frame-pointer -DNDEBUG_SANITIZER)
  # GCC cannot compile Abseil with these. A null pointer that is used still gives a report.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  add_link_options(-fsanitize=${MUSTER_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} sloppiness=pch_defines,time_macros)
endif()

function(muster_configure target)
  cmake_parse_arguments(ARG "HOT" "PRECOMPILED" "FOLDERS;EXCEPT;SOURCES;DEPS;PRIVATE_DEPS" ${ARGN})
  foreach(folder ${ARG_FOLDERS})
    file(GLOB found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cc)
    list(REMOVE_ITEM found ${ARG_EXCEPT})
    target_sources(${target} PRIVATE ${found})
  endforeach()
  target_sources(${target} PRIVATE ${ARG_SOURCES})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  if(ARG_PRECOMPILED)
    target_precompile_headers(${target} REUSE_FROM ${ARG_PRECOMPILED})
  endif()
  if(ARG_HOT)
    # Without contraction, replicas on different instruction sets apply the same update.
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${muster_hot_level}> -ffp-contract=off)
  endif()
endfunction()

# For the few hot files of a target that is not HOT.
function(muster_hot_sources)
  set_source_files_properties(${ARGN} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:${muster_hot_level}> SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# muster_library(NAME [HOT] [PRECOMPILED HEADERS_TARGET] [FOLDERS ... [EXCEPT ...]] [SOURCES ...]
#                DEPS ... PRIVATE_DEPS ...)
# It takes every .cc file of the FOLDERS, so a new file needs no line here.
function(muster_library target)
  add_library(${target} STATIC)
  muster_configure(${target} ${ARGN})
endfunction()

# muster_program(NAME FOLDER ...) is the same, and leaves the program in build/FOLDER.
function(muster_program target folder)
  add_executable(${target})
  muster_configure(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# muster_headers(NAME HEADERS ... DEPS ...) precompiles other projects' headers, which would otherwise
# take over half of the build. Sources must still include what they use; the linter runs without.
function(muster_headers target)
  cmake_parse_arguments(ARG "" "" "HEADERS;DEPS" ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cc)
  file(GENERATE OUTPUT ${source} CONTENT "")
  muster_library(${target} SOURCES ${source} DEPS ${ARG_DEPS})
  target_precompile_headers(${target} PRIVATE <algorithm> <filesystem> <functional> <thread>
    <absl/container/flat_hash_map.h> <absl/status/statusor.h> ${ARG_HEADERS})
endfunction()

# muster_family(FUSED ... TORCH ...), in a model family's sources.cmake. The FUSED files are hot, and
# must not need LibTorch.
function(muster_family)
  cmake_parse_arguments(ARG "" "" "FUSED;TORCH" ${ARGN})
  list(TRANSFORM ARG_FUSED PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  list(TRANSFORM ARG_TORCH PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  target_sources(muster_engine PRIVATE ${ARG_FUSED})
  target_sources(muster_engine_torch PRIVATE ${ARG_TORCH})
endfunction()
