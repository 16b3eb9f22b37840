add_subdirectory(sources)

muster_library(muster_client PRECOMPILED muster_rpc_headers
  SOURCES chunk_encoder.cc cluster.cc commands.cc csv_writer.cc event_printer.cc fingerprint.cc
          follow.cc inspect.cc interrupts.cc job_file.cc kept_columns.cc launch.cc local_command.cc
          local_workers.cc metrics_file.cc model_commands.cc parquet_writer.cc prediction_rows.cc predictions_file.cc
          private_cluster.cc progress_bar.cc render.cc results_folder.cc saved_model.cc
          series_hints.cc source_yaml.cc submission.cc terminal.cc train_commands.cc upload.cc
          yaml_message.cc
  DEPS muster_sources muster_wire yaml-cpp::yaml-cpp
  PRIVATE_DEPS absl::random_random absl::str_format Parquet::parquet_shared)

muster_program(muster bin SOURCES completion.cc main.cc DEPS muster_client CLI11::CLI11)
