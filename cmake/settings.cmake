# Compiler settings, and the functions that declare the project's targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # The scan would preprocess every file twice.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(MUSTER_UNITY "Compile a library's files in batches, which share the work on headers" ON)
option(MUSTER_FOR_LINT "Configure for clang-tidy: each file alone, and all with the same flags" OFF)
set(MUSTER_SANITIZE "" CACHE STRING "What to pass to -fsanitize")

# Most of the code is not hot, and compiles much sooner at -O1. Targets marked HOT get -O3.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(muster_hot_level -O3)
add_link_options(LINKER:--as-needed)

if(MUSTER_FOR_LINT)
  set(MUSTER_UNITY OFF)
  set(muster_hot_level "") # Clang refuses a precompiled header that has another level.
endif()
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
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT MUSTER_FOR_LINT)
  # Without depend_mode, each miss would run the preprocessor first.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} sloppiness=pch_defines,time_macros depend_mode=true)
endif()

# Every precompiled header has these. Only other projects' headers and generated ones are
# precompiled, and a source must still include what it uses: ./dev lint checks that.
set(muster_common_headers <algorithm> <filesystem> <functional> <map> <ranges> <thread>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/status/statusor.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>)

# Builds the precompiled headers alone, for the linter.
add_custom_target(muster_precompiled_headers)

# muster_configure(TARGET ...) takes these, all of which are optional:
#   HOT              compile at -O3
#   FOLDERS ...      take every .cc file of these folders, so that a new file needs no line here
#   EXCEPT ...       but not these
#   SOURCES ...      and these too
#   BATCH N          compile N files at a time. Names in their unnamed namespaces must differ. A
#                    batch should take under 25 s, since a change to one file compiles it again.
#   ALONE ...        files that stay out of the batches
#   PRECOMPILED NAME use the headers of a muster_headers target, whose flags must be the same
#   DEPS ..., PRIVATE_DEPS ...
function(muster_configure target)
  cmake_parse_arguments(ARG "HOT" "PRECOMPILED;BATCH" "FOLDERS;EXCEPT;SOURCES;ALONE;DEPS;PRIVATE_DEPS" ${ARGN})
  foreach(folder ${ARG_FOLDERS})
    file(GLOB found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cc)
    list(REMOVE_ITEM found ${ARG_EXCEPT})
    target_sources(${target} PRIVATE ${found})
  endforeach()
  target_sources(${target} PRIVATE ${ARG_SOURCES})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC Threads::Threads ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  if(ARG_BATCH AND MUSTER_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${ARG_BATCH})
    # In a batch no file is the main one, so GCC takes each for a header that has local types.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  if(ARG_ALONE)
    set_source_files_properties(${ARG_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  if(ARG_PRECOMPILED)
    target_precompile_headers(${target} REUSE_FROM ${ARG_PRECOMPILED})
  endif()
  if(ARG_HOT)
    # Without contraction, replicas on different instruction sets apply the same update.
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${muster_hot_level}> -ffp-contract=off)
  endif()
endfunction()

# For the few hot files of a target that is not HOT. Each is compiled alone.
function(muster_hot_sources)
  if(muster_hot_level)
    set_source_files_properties(${ARGN} PROPERTIES
      COMPILE_OPTIONS $<$<CONFIG:Release>:${muster_hot_level}> SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

# muster_library(NAME ...) takes what muster_configure does.
function(muster_library target)
  add_library(${target} STATIC)
  muster_configure(${target} ${ARGN})
endfunction()

# muster_program(NAME FOLDER ...) does too, and leaves the program in build/FOLDER.
function(muster_program target folder)
  add_executable(${target})
  muster_configure(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# muster_headers(NAME [HOT] HEADERS ... DEPS ...) precompiles the common headers and HEADERS.
function(muster_headers target)
  cmake_parse_arguments(ARG "" "" "HEADERS;DEPS" ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cc)
  file(GENERATE OUTPUT ${source} CONTENT "")
  muster_library(${target} ${ARG_UNPARSED_ARGUMENTS} SOURCES ${source} DEPS absl::status ${ARG_DEPS})
  target_precompile_headers(${target} PRIVATE ${muster_common_headers} ${ARG_HEADERS})
  add_dependencies(muster_precompiled_headers ${target})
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
