muster_library(muster_sources PRECOMPILED muster_rpc_headers
  SOURCES sources/cells.cc sources/csv_file.cc sources/csv_source.cc sources/source.cc
  DEPS muster_wire Arrow::arrow_shared)

muster_library(muster_client PRECOMPILED muster_rpc_headers
  SOURCES cluster.cc commands.cc event_printer.cc interrupts.cc job_file.cc private_cluster.cc
          progress_bar.cc render.cc results_folder.cc submission.cc yaml_message.cc
  DEPS muster_sources yaml-cpp::yaml-cpp
  PRIVATE_DEPS absl::random_random absl::str_format)

muster_program(muster bin SOURCES main.cc DEPS muster_client CLI11::CLI11)
