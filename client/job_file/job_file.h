#pragma once

#include <optional>
#include <span>
#include <string>

#include "client/job_file/yaml_message.h"
#include "client/sources/api/source_spec.h"
#include "core/wire/json.h"
#include "muster/v1/spec.pb.h"
#include "nlohmann/json.hpp"

namespace muster {

// A parsed job file: the spec for the coordinator, and the sources and model files that the client
// must upload. Where a part of the data has a source, the spec names an empty dataset until that
// source is uploaded.
struct JobFile {
  KeyOrigins origins;
  v1::JobSpec spec;
  std::optional<SourceSpec> train;
  std::optional<SourceSpec> validation;
  std::optional<SourceSpec> test;
  // The files of model.path and model.eval_path, if the job gives them.
  std::string program;
  std::string eval_program;
  // The keys that name sources and files, as another job file would give them from any folder.
  Json located = Json::object();

  bool test_from_flag = false;
  bool train_from_flag = false;

  // Puts --data in the place of data.test.
  void UseForTest(SourceSpec source);
  // Puts --history in the place of data.train.
  void UseForHistory(SourceSpec source);
};

// Reads the job file at `path`, and applies `overrides`, which are KEY=VALUE with the value in
// YAML. It fails if a source's path matches no file.
absl::StatusOr<JobFile> ReadJobFile(const std::string& path,
                                    std::span<const std::string> overrides);

// Makes a job of `overrides` alone, to evaluate or predict with a trained model. It refuses keys
// that such a job cannot set.
absl::StatusOr<JobFile> ReadApplyOverrides(std::span<const std::string> overrides);

// Makes a job of `overrides` alone, as the changes to a job that is resumed. The coordinator
// decides which keys may change.
absl::StatusOr<JobFile> ReadOverrides(std::span<const std::string> overrides);

}  // namespace muster
