muster_library(muster_report PRECOMPILED muster_rpc_headers BATCH 6
  FOLDERS . DEPS muster_wire PRIVATE_DEPS absl::str_format)
