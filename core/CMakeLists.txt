muster_library(muster_core HOT
  SOURCES features.cc permutation.cc process.cc split.cc step_plan.cc wording.cc
  DEPS absl::flat_hash_map absl::status absl::statusor absl::strings absl::time)
