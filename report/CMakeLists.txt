muster_library(muster_report PRECOMPILED muster_rpc_headers
  FOLDERS . DEPS muster_wire PRIVATE_DEPS absl::str_format)
