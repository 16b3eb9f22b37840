muster_library(muster_core HOT
  SOURCES dates.cc features.cc lanes.cc memory.cc moments.cc packing.cc permutation.cc process.cc
          schema.cc selection.cc series/frequency.cc series/timeline.cc series/window_spec.cc step_plan.cc wording.cc
  DEPS Threads::Threads absl::flat_hash_map absl::status absl::statusor absl::str_format
       absl::strings absl::time)
