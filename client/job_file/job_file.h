#pragma once

#include <optional>
#include <span>
#include <string>

#include "client/job_file/yaml_message.h"
#include "client/sources/api/source_spec.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// A job as its file gives it. Where a part of the data has a source, the spec names an empty
// dataset until that source is uploaded.
struct JobFile {
  KeyOrigins origins;
  v1::JobSpec spec;
  std::optional<SourceSpec> train;
  std::optional<SourceSpec> validation;
  std::optional<SourceSpec> test;
  // The files of model.path and model.eval_path, if the job gives them.
  std::string program;
  std::string eval_program;
  bool test_from_flag = false;
  bool train_from_flag = false;

  // Puts --data in the place of data.test.
  void UseForTest(SourceSpec source);
  // Puts --history in the place of data.train.
  void UseForHistory(SourceSpec source);
};

// `overrides` are KEY=VALUE, with the value in YAML. It fails if a source names no file.
absl::StatusOr<JobFile> ReadJobFile(const std::string& path,
                                    std::span<const std::string> overrides);

// The keys that may be set for a job that applies a trained model.
absl::StatusOr<JobFile> ReadModelUse(std::span<const std::string> overrides);

// Overrides on their own, for a job that is resumed. The coordinator knows which may change.
absl::StatusOr<JobFile> ReadChanges(std::span<const std::string> overrides);

}  // namespace muster
