add_subdirectory(sources)

muster_library(muster_client PRECOMPILED muster_rpc_headers
  SOURCES chunk_encoder.cc cluster.cc commands.cc csv_writer.cc event_printer.cc figures.cc fingerprint.cc
          follow.cc inspect.cc interrupts.cc job_file.cc kept_columns.cc key_origins.cc launch.cc
          local_command.cc local_workers.cc model_commands.cc parquet_writer.cc prediction_rows.cc predictions_file.cc
          private_cluster.cc progress_bar.cc render.cc saved_model.cc series_hints.cc source_inheritance.cc
          source_yaml.cc split_files.cc
          submission.cc terminal.cc train_commands.cc upload.cc workers_command.cc yaml_message.cc
          explain/account_tables.cc explain/charts.cc explain/explain_command.cc explain/findings.cc
          explain/job_history.cc explain/report.cc
          results/csv_logs.cc results/downloads.cc results/folder_lock.cc results/log_file.cc results/own_files.cc
          results/results_folder.cc
          results/results_writer.cc results/tensorboard_log.cc
  DEPS muster_sources muster_wire yaml-cpp::yaml-cpp
  PRIVATE_DEPS absl::crc32c absl::random_random absl::str_format Parquet::parquet_shared)

muster_program(muster bin SOURCES completion.cc main.cc DEPS muster_client CLI11::CLI11 absl::log_globals)
