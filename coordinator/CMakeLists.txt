muster_library(muster_coordinator PRECOMPILED muster_rpc_headers
  SOURCES audit.cc client_calls.cc coordinator.cc gate.cc job_events.cc job_metrics.cc job_table.cc
          job_times.cc placement.cc roster.cc scheduler.cc scheduler_mending.cc scheduler_placing.cc
          server.cc targets_file.cc tuning.cc worker_calls.cc
          prepare/column_rules.cc prepare/fit_features.cc prepare/fit_target.cc prepare/holdout.cc
          prepare/prepare.cc prepare/resume_rules.cc prepare/row_checks.cc
          prepare/saved_model_rules.cc prepare/schema_notices.cc
          prepare/spec_rules.cc prepare/user_model_rules.cc prepare/vocabulary.cc
          series/calendars.cc series/head_rules.cc series/row_keys.cc series/series_memory.cc series/time_units.cc
          series/fit_series.cc series/grid_filler.cc series/long_series.cc series/plan_series.cc
          series/series_reader.cc series/series_rules.cc series/series_set.cc series/time_rules.cc
          series/verdict.cc series/wide_series.cc series/window_split.cc
          storage/arrow_columns.cc storage/backup.cc storage/blob_store.cc storage/dataset_store.cc storage/ingest.cc
          storage/state_store.cc storage/stored_dataset.cc
  DEPS muster_serving muster_wire absl::random_random
  PRIVATE_DEPS muster_arrow SQLite3::SQLite3 gRPC::grpc gRPC::grpc++_reflection)
muster_hot_sources(storage/arrow_columns.cc storage/ingest.cc)

muster_program(muster-coordinator bin PRECOMPILED muster_rpc_headers SOURCES main.cc DEPS muster_coordinator CLI11::CLI11)
