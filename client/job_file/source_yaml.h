#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/job_file/yaml_message.h"
#include "client/sources/api/source_spec.h"
#include "core/wire/json.h"

namespace muster {

// The parser of a job's data sources: it turns YAML into SourceSpecs, and finds their files. It
// borrows `origins`, and is for one thread.
class SourceYaml {
 public:
  // The keys of a source that is written as a map.
  static std::vector<std::string> OptionNames();

  // Paths are relative to `folder`.
  SourceYaml(KeyOrigins& origins, std::string folder)
      : origins_(origins), folder_(std::move(folder)), yaml_(origins, nullptr) {}

  // Reads the source at `key`. Entries of a map that are named in `others` are left to the caller.
  absl::StatusOr<SourceSpec> Read(const std::string& key, const YAML::Node& node,
                                  std::span<const std::string> others = {});

  // Returns the file that `node` names, and fails unless there is exactly one.
  absl::StatusOr<std::string> FindOne(const std::string& key, const YAML::Node& node) const;

 private:
  absl::Status ReadOption(const std::string& name, const std::string& key, const YAML::Node& node,
                          SourceSpec& source);
  absl::Status ReadCsvOption(const std::string& name, const std::string& key,
                             const YAML::Node& node, SourceSpec& source) const;
  absl::StatusOr<std::string> ReadText(const std::string& key, const YAML::Node& node) const;
  absl::StatusOr<std::vector<std::string>> ReadList(const std::string& key,
                                                    const YAML::Node& node) const;
  absl::StatusOr<std::vector<std::string>> Find(const std::string& key,
                                                const YAML::Node& node) const;
  // The folder that a path starts in. One typed on the command line is tried from the current
  // folder first.
  std::string BaseOf(const std::string& key, const std::string& pattern) const;
  absl::Status ReadImages(const std::string& key, const YAML::Node& node, SourceSpec& source) const;
  absl::Status ReadPaths(const std::string& key, const YAML::Node& node, SourceSpec& source);
  absl::Status Refuse(const std::string& key, std::string_view why) const;

  KeyOrigins& origins_;
  std::string folder_;
  YamlReader yaml_;
  bool reads_standard_input_ = false;
};

// Returns `node`, from which `source` was read, as a map that holds in any folder. It hides a
// database's password, unless that comes from the environment.
Json LocatedSource(const YAML::Node& node, const SourceSpec& source);

// Parses a source that is given on the command line: paths and globs, or one map or list in YAML.
// Errors call it `key`.
absl::StatusOr<SourceSpec> ReadSourceArguments(const std::string& key,
                                               const std::vector<std::string>& arguments);

}  // namespace muster
