#include "client/job_file.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/sources/cells.h"
#include "core/wire/files.h"
#include "yaml-cpp/emitfromevents.h"
#include "yaml-cpp/yaml.h"

namespace muster {
namespace {

absl::StatusOr<YAML::Node> ParseYaml(const std::string& text, const std::string& name) {
  if (!IsUtf8(text)) return Invalid(name, ": this is not UTF-8 text");
  try {
    // LoadAll would be the way to find a second document, but a stray comma makes it loop for ever.
    std::istringstream stream(text);
    std::ostringstream sink;
    YAML::Parser parser(stream);
    YAML::Emitter emitter(sink);
    YAML::EmitFromEvents skip(emitter);
    if (parser.HandleNextDocument(skip) && parser.HandleNextDocument(skip)) {
      return Invalid(
          name, ": there is more after the first YAML value: a second document, or a stray comma");
    }
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    return Invalid(name, ":", error.mark.line + 1, ": this is not YAML: ", error.msg,
                   error.msg == YAML::ErrorMsg::BLOCK_ENTRY ||
                           error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)
                       ? R"(. A lone "-", or a value that begins with "*", needs quotes.)"
                       : "");
  }
}

// Writes out a short form as its map, so that a flag can add the entry `name` to it.
YAML::Node LongForm(const std::string& key, const YAML::Node& node, const std::string& name) {
  YAML::Node map(YAML::NodeType::Map);
  if (node.IsNull() || node.Scalar() == "none" || key == "resources.workers" || name == "fraction")
    return map;
  map[key.starts_with("data.") ? "path" : "type"] = node;
  return map;
}

absl::Status Override(const std::string& flag, const YAML::Node& root, KeyOrigins& origins) {
  const size_t equals = flag.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == flag.size()) {
    return Invalid("--set ", flag,
                   ": expected KEY=VALUE, as in train.epochs=5; the value null unsets a key");
  }
  const std::string key = flag.substr(0, equals);
  const std::string text = flag.substr(equals + 1);
  // YAML would take a lone dash or delimiter for syntax, and a glob's star for an alias.
  const bool verbatim = text.size() == 1 || text.starts_with('*');
  MUSTER_ASSIGN_OR_RETURN(const YAML::Node value,
                          verbatim ? YAML::Node(text) : ParseYaml(text, "--set " + key));
  origins.NoteFlag(key);

  // Assigning to a node writes through to the tree; reset only moves the handle.
  YAML::Node node = root;
  std::string path;
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(key, '.'))) {
    if (!node.IsMap())
      node = LongForm(path, node.IsDefined() ? YAML::Clone(node) : YAML::Node(), name);
    node.reset(node[name]);
    absl::StrAppend(&path, path.empty() ? "" : ".", name);
  }
  node = value;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ExpandVariables(std::string text) {
  for (size_t start = 0; (start = text.find("${", start)) != std::string::npos;) {
    const size_t end = text.find('}', start);
    if (end == std::string::npos) return Invalid("\"${\" is never closed");
    const std::string name = text.substr(start + 2, end - start - 2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) return Invalid("the environment variable ", name, " is not set");
    text.replace(start, end + 1 - start, value);
    start += std::string_view(value).size();
  }
  return text;
}

// Reads the keys whose YAML differs from their place in the spec.
class JobReader {
 public:
  JobReader(JobFile& job, std::string folder)
      : job_(job),
        folder_(std::move(folder)),
        yaml_(job.origins,
              [this](const auto& key, const auto& node) { return ReadSpecial(key, node); }) {}

  absl::Status Read(const YAML::Node& root) { return yaml_.ReadMessage("", root, job_.spec); }

 private:
  std::optional<absl::Status> ReadSpecial(const std::string& key, const YAML::Node& node) {
    if (key.starts_with("resources.") && node.Scalar() == "auto") return absl::OkStatus();
    if (key == "resources.workers" && !node.IsMap()) return ReadWorkers(key, node);
    if (!key.starts_with("data.")) return std::nullopt;
    v1::DataSpec& data = *job_.spec.mutable_data();
    if (key == "data.train") return ReadPart(key, node, *data.mutable_train(), job_.train);
    if (key != "data.validation" && key != "data.test") return std::nullopt;
    if (node.Scalar() == "none") return absl::OkStatus();
    if (key == "data.test") return ReadPart(key, node, *data.mutable_test(), job_.test);
    return ReadPart(key, node, *data.mutable_validation(), job_.validation);
  }

  absl::Status ReadWorkers(const std::string& key, const YAML::Node& node) {
    int count = 0;
    if (!absl::SimpleAtoi(node.Scalar(), &count)) {
      return yaml_.Mismatch(key, "auto, a number, or {min, max}", node);
    }
    v1::WorkerRange& workers = *job_.spec.mutable_resources()->mutable_workers();
    workers.set_min(count);
    workers.set_max(count);
    return absl::OkStatus();
  }

  absl::Status ReadPart(const std::string& key, const YAML::Node& node, v1::DataPart& part,
                        std::optional<SourceSpec>& out) {
    SourceSpec source;
    if (node.IsMap()) {
      std::vector<std::string> names = {"path", "delimiter", "header"};
      if (key != "data.train") names.emplace_back("fraction");
      MUSTER_RETURN_IF_ERROR(yaml_.ForEachEntry(
          key, node, names, [&](const auto& name, const auto& path, const auto& value) {
            return ReadPartOption(name, path, value, part, source);
          }));
    } else {
      MUSTER_RETURN_IF_ERROR(ReadPaths(key, node, source));
    }
    if (part.has_fraction()) {
      if (source.paths.empty() && !source.header && !source.delimiter) return absl::OkStatus();
      return Refuse(key, "is either a source or a fraction of the training rows, not both");
    }
    if (source.paths.empty()) return Refuse(key, "names no file");
    part.set_dataset("");
    out = std::move(source);
    return absl::OkStatus();
  }

  absl::Status ReadPartOption(const std::string& name, const std::string& key,
                              const YAML::Node& node, v1::DataPart& part, SourceSpec& source) {
    if (name == "path") return ReadPaths(key, node, source);
    if (name == "fraction") {
      double fraction = 0;
      if (!absl::SimpleAtod(node.Scalar(), &fraction)) return yaml_.Mismatch(key, "a number", node);
      part.set_fraction(fraction);
    } else if (name == "header") {
      if (!YAML::convert<bool>::decode(node, source.header.emplace())) {
        return yaml_.Mismatch(key, "true or false", node);
      }
    } else {
      const std::string text =
          node.Scalar() == "\\t" || node.Scalar() == "tab" ? "\t" : node.Scalar();
      if (text.size() != 1 || text.find_first_of("\"\r\n") == 0) {
        return yaml_.Mismatch(key, "one character, or tab", node);
      }
      source.delimiter = text.front();
    }
    return absl::OkStatus();
  }

  absl::Status ReadPaths(const std::string& key, const YAML::Node& node, SourceSpec& source) {
    if (!node.IsSequence()) return ReadPath(key, node, source);
    for (const YAML::Node& item : node) MUSTER_RETURN_IF_ERROR(ReadPath(key, item, source));
    return absl::OkStatus();
  }

  absl::Status ReadPath(const std::string& key, const YAML::Node& node, SourceSpec& source) {
    if (node.Scalar().empty())
      return yaml_.Mismatch(key, "a path, a glob or \"-\" in quotes", node);
    if (node.Scalar() == kStandardInput) {
      if (std::exchange(reads_standard_input_, true)) {
        return Refuse(key, "standard input can be read only once, and another source reads it");
      }
      source.paths.emplace_back(kStandardInput);
      return absl::OkStatus();
    }
    const absl::StatusOr<std::string> pattern = ExpandVariables(node.Scalar());
    if (!pattern.ok()) return Refuse(key, pattern.status().message());
    // A path typed on the command line is tried from the current folder first.
    const bool typed = job_.origins.FlagOf(key).has_value();
    absl::StatusOr<std::vector<std::string>> files = FindFiles(typed ? "" : folder_, *pattern);
    if (typed && !files.ok()) {
      if (auto beside = FindFiles(folder_, *pattern); beside.ok()) files = std::move(beside);
    }
    if (double share = 0;
        !files.ok() && absl::SimpleAtod(*pattern, &share) && key != "data.train") {
      return Refuse(key,
                    absl::StrCat("to hold out a share of the rows, write {fraction: ", share, "}"));
    }
    if (!files.ok()) return Refuse(key, files.status().message());
    for (const std::string& file : *files) {
      if (std::ranges::count(source.paths, file) > 0) {
        return Refuse(key, absl::StrCat("names ", file, " twice, which would repeat its rows"));
      }
      source.paths.push_back(file);
    }
    return absl::OkStatus();
  }

  absl::Status Refuse(const std::string& key, std::string_view why) const {
    return job_.origins.Locate(Invalid(key, ": ", why));
  }

  JobFile& job_;
  std::string folder_;
  YamlReader yaml_;
  bool reads_standard_input_ = false;
};

}  // namespace

absl::StatusOr<JobFile> ReadJobFile(const std::string& path,
                                    std::span<const std::string> overrides) {
  MUSTER_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  MUSTER_ASSIGN_OR_RETURN(YAML::Node root, ParseYaml(text, path));
  if (root.IsNull()) root.reset(YAML::Node(YAML::NodeType::Map));
  if (!root.IsMap())
    return Invalid(path, ": this is not a job file, which is a YAML map with a \"data\" key");
  JobFile job{.origins = KeyOrigins(path)};
  for (const std::string& flag : overrides)
    MUSTER_RETURN_IF_ERROR(Override(flag, root, job.origins));
  const std::filesystem::path file(path);
  MUSTER_RETURN_IF_ERROR(JobReader(job, file.parent_path()).Read(root));
  if (!job.spec.has_name() && IsUtf8(path)) job.spec.set_name(file.stem().string());
  return job;
}

}  // namespace muster
