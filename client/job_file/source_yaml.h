#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/job_file/yaml_message.h"
#include "client/sources/api/source_spec.h"

namespace muster {

// Reads sources from YAML, and finds their files.
class SourceYaml {
 public:
  // The keys of a source that is written as a map.
  static std::vector<std::string> OptionNames();

  // Paths are relative to `folder`.
  SourceYaml(KeyOrigins& origins, std::string folder)
      : origins_(origins), folder_(std::move(folder)), yaml_(origins, nullptr) {}

  // Skips the entries of a map that are named in `others`, which are the caller's.
  absl::StatusOr<SourceSpec> Read(const std::string& key, const YAML::Node& node,
                                  std::span<const std::string> others = {});

  // The one file that `node` names.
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
  absl::Status ReadPaths(const std::string& key, const YAML::Node& node, SourceSpec& source);
  absl::Status Refuse(const std::string& key, std::string_view why) const;

  KeyOrigins& origins_;
  std::string folder_;
  YamlReader yaml_;
  bool reads_standard_input_ = false;
};

// A source on the command line, under the name `key`: paths and globs, or one map or list in YAML.
absl::StatusOr<SourceSpec> ReadSourceArguments(const std::string& key,
                                               const std::vector<std::string>& arguments);

}  // namespace muster
