#include "client/job_file/job_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/job_file/ranges.h"
#include "client/job_file/source_yaml.h"
#include "client/sources/api/cells.h"
#include "core/base/files.h"
#include "core/base/limits.h"
#include "core/wire/search.h"
#include "yaml-cpp/yaml.h"

namespace muster {
namespace {

// Expands a short form, such as `optimizer: sgd`, into its map, so that a flag can add the entry
// `name` to it.
YAML::Node LongForm(const std::string& key, const YAML::Node& node, const std::string& name) {
  YAML::Node map(YAML::NodeType::Map);
  if (node.IsNull() || node.Scalar() == "none" || key == "resources.workers" ||
      name == "fraction" || name == "after" || name == "last" || name == "sqlite" ||
      name == "command" || name == "images" || name == "postgres")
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
  // YAML would take a lone dash or delimiter for syntax, a glob's star for an alias, and so on.
  const bool verbatim = text.size() == 1 || text.find_first_of("*@#") == 0;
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

// Reads a job's YAML into a JobFile. It handles the keys whose YAML form differs from their field
// in the spec, and leaves the others to YamlReader.
class JobReader {
 public:
  JobReader(JobFile& job, std::string folder)
      : job_(job),
        sources_(job.origins, std::move(folder)),
        yaml_(job.origins,
              [this](const auto& key, const auto& node) { return ReadSpecial(key, node); }) {}

  absl::Status Read(const YAML::Node& root) {
    const auto read_section = [this](const YAML::Node& section) -> absl::StatusOr<v1::JobSpec> {
      MUSTER_RETURN_IF_ERROR(yaml_.ReadMessage("", section, job_.spec));
      return std::exchange(job_.spec, {});
    };
    MUSTER_ASSIGN_OR_RETURN(const auto ranges, TakeRanges(root, job_.origins, read_section));
    MUSTER_RETURN_IF_ERROR(yaml_.ReadMessage("", root, job_.spec));
    for (const v1::SearchRange& range : ranges) *job_.spec.mutable_search()->add_ranges() = range;
    return absl::OkStatus();
  }

 private:
  std::optional<absl::Status> ReadSpecial(const std::string& key, const YAML::Node& node) {
    if (key.starts_with("resources.") && node.Scalar() == "auto") return absl::OkStatus();
    if (key == "resources.workers" && !node.IsMap()) return ReadWorkers(key, node);
    // For the scheduler and the clip norm, "none" must differ from an absent key, for which a model
    // may have a default.
    if (key == "train.scheduler" && node.Scalar() == "none") {
      job_.spec.mutable_train()->mutable_scheduler()->set_type("none");
      return absl::OkStatus();
    }
    if (key == "train.clip_norm" && node.Scalar() == "none") {
      job_.spec.mutable_train()->set_clip_norm(HUGE_VAL);
      return absl::OkStatus();
    }
    if (key == "train.exchange.warmup" && node.Scalar() == "none") {
      job_.spec.mutable_train()->mutable_exchange()->set_warmup(0);
      return absl::OkStatus();
    }
    if (key == "train.init_from" && node.Scalar() == "none") return absl::OkStatus();
    if (key == "model.inputs") {
      if (!node.IsSequence() || node.size() == 0)
        return yaml_.Mismatch(key, "a list, such as [{column: image, shape: [1, 8, 8]}]", node);
      return ReadTensors(key, node, *job_.spec.mutable_model()->mutable_inputs());
    }
    if (key == "model.path" || key == "model.eval_path") {
      absl::StatusOr<std::string> file = sources_.FindOne(key, node);
      if (!file.ok()) return file.status();
      std::error_code ignored;
      job_.located[PointerTo(key)] = std::filesystem::absolute(*file, ignored);
      (key == "model.path" ? job_.program : job_.eval_program) = *std::move(file);
    }
    return key.starts_with("data.") ? ReadData(key, node) : std::nullopt;
  }

  std::optional<absl::Status> ReadData(const std::string& key, const YAML::Node& node) {
    v1::DataSpec& data = *job_.spec.mutable_data();
    if (key == "data.class_weights" && !node.IsMap()) {
      data.set_balance_classes(node.Scalar() == "balanced");
      return data.balance_classes() || node.Scalar() == "none"
                 ? absl::OkStatus()
                 : yaml_.Mismatch(key, "balanced, or a map from class to weight", node);
    }
    if ((key == "data.series.id" || key == "data.series.time") && node.IsSequence()) {
      return ReadSeriesColumns(key, node, *data.mutable_series());
    }
    if (key == "data.target" && !node.IsScalar()) return ReadTargets(key, node, data);
    if (key == "data.train") return ReadPart(key, node, *data.mutable_train(), job_.train);
    if (key != "data.validation" && key != "data.test") return std::nullopt;
    if (node.Scalar() == "none") return absl::OkStatus();
    if (key == "data.test") return ReadPart(key, node, *data.mutable_test(), job_.test);
    return ReadPart(key, node, *data.mutable_validation(), job_.validation);
  }

  absl::Status ReadSeriesColumns(const std::string& key, const YAML::Node& node,
                                 v1::SeriesSpec& series) const {
    if (node.size() == 0) return yaml_.Mismatch(key, "at least one column", node);
    const bool id = key == "data.series.id";
    for (const YAML::Node& item : node) {
      if (!item.IsScalar()) return yaml_.Mismatch(key, "a column's name", item);
      if (node.size() == 1) {
        *(id ? series.mutable_id() : series.mutable_time()) = item.Scalar();
      } else {
        *(id ? series.add_id_columns() : series.add_time_columns()) = item.Scalar();
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadTargets(const std::string& key, const YAML::Node& node, v1::DataSpec& data) {
    if (node.size() == 0) return yaml_.Mismatch(key, "at least one column", node);
    if (node.IsMap()) return yaml_.ReadMessage(key, node, *data.add_targets());
    if (node.size() > 1 || !node[0].IsScalar())
      return ReadTensors(key, node, *data.mutable_targets());
    data.set_target(node[0].Scalar());
    return absl::OkStatus();
  }

  // Each item is a column's name, or a map that also describes it.
  absl::Status ReadTensors(const std::string& key, const YAML::Node& node,
                           google::protobuf::RepeatedPtrField<v1::ModelInput>& tensors) {
    for (const YAML::Node& item : node) {
      v1::ModelInput& input = *tensors.Add();
      if (item.IsScalar()) {
        input.set_column(item.Scalar());
      } else {
        MUSTER_RETURN_IF_ERROR(yaml_.ReadMessage(key, item, input));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadWorkers(const std::string& key, const YAML::Node& node) {
    int count = 0;
    if (!absl::SimpleAtoi(node.Scalar(), &count)) {
      return yaml_.Mismatch(key, "auto, a number, or {min, max}", node);
    }
    v1::WorkerRange& workers = *job_.spec.mutable_resources()->mutable_workers();
    workers.set_min(count);
    workers.set_max(count);
    workers.set_floor(1);
    return absl::OkStatus();
  }

  absl::Status ReadPart(const std::string& key, const YAML::Node& node, v1::DataPart& part,
                        std::optional<SourceSpec>& out) {
    const std::vector<std::string> split_keys = {"fraction", "after", "by", "last", "stride"};
    const auto only_of_splits = std::span(split_keys).first(4);  // A source may have a stride too.
    const auto has = [&](const std::string& name) {
      return node.IsMap() && node[name] && !node[name].IsNull();
    };
    if (key == "data.train" || std::ranges::none_of(only_of_splits, has)) {
      MUSTER_ASSIGN_OR_RETURN(
          out,
          sources_.Read(key, node,
                        std::span(split_keys).first(key == "data.train" ? 0 : split_keys.size())));
      job_.located[PointerTo(key)] = LocatedSource(node, *out);
      part.set_dataset("");
      if (key == "data.train" && out->missing) {
        part.add_missing("");
        part.mutable_missing()->Add(out->missing->begin(), out->missing->end());
      }
      if (!has("stride")) return absl::OkStatus();
      YAML::Node own(YAML::NodeType::Map);
      own["stride"] = node["stride"];
      return yaml_.ReadMessage(key, own, part);
    }
    if (std::ranges::any_of(SourceYaml::OptionNames(), has)) {
      return Refuse(key, "is either a source or a split of the training rows, not both");
    }
    if (has("fraction") && has("after")) return Refuse(key, "takes fraction or after, not both");
    return yaml_.ReadMessage(key, node, part);
  }

  absl::Status Refuse(const std::string& key, std::string_view why) const {
    return job_.origins.Locate(Invalid(key, ": ", why));
  }

  JobFile& job_;
  SourceYaml sources_;
  YamlReader yaml_;
};

}  // namespace

absl::StatusOr<JobFile> ReadJobFile(const std::string& path,
                                    std::span<const std::string> overrides) {
  MUSTER_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxSpecBytes));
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

absl::StatusOr<JobFile> ReadApplyOverrides(std::span<const std::string> overrides) {
  for (const std::string& flag : overrides) {
    const std::string key = flag.substr(0, flag.find('='));
    constexpr std::array kKeys = {"name",         "data.labels", "data.series.mase_season",
                                  "model.output", "model.paths", "model.quantiles"};
    if (std::ranges::count(kKeys, key) == 0 && !key.starts_with("resources") &&
        !key.starts_with("log")) {
      return Invalid("--set ", key, ": with a trained model, only ", absl::StrJoin(kKeys, ", "),
                     ", resources and log can be set");
    }
  }
  return ReadOverrides(overrides);
}

absl::StatusOr<JobFile> ReadOverrides(std::span<const std::string> overrides) {
  const YAML::Node root(YAML::NodeType::Map);
  JobFile job{.origins = KeyOrigins("")};
  for (const std::string& flag : overrides)
    MUSTER_RETURN_IF_ERROR(Override(flag, root, job.origins));
  MUSTER_RETURN_IF_ERROR(JobReader(job, "").Read(root));
  return job;
}

void JobFile::UseForTest(SourceSpec source) {
  test = std::move(source);
  test_from_flag = true;
  spec.mutable_data()->clear_test();
  spec.mutable_data()->mutable_test()->set_dataset("");
}

void JobFile::UseForHistory(SourceSpec source) {
  train = std::move(source);
  train_from_flag = true;
  spec.mutable_data()->mutable_train()->set_dataset("");
}

}  // namespace muster
