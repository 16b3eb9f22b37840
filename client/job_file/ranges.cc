#include "client/job_file/ranges.h"

#include <cmath>
#include <string>
#include <string_view>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include "core/base/status.h"
#include "core/wire/json.h"
#include "core/wire/search.h"

namespace muster {
namespace {

struct FoundRange {
  std::string key;
  YAML::Node place;  // In the job's tree.
  std::string kind;
  YAML::Node values;

  // Assigning to a node writes through to the tree, but also moves that handle off it.
  void Put(const YAML::Node& value) const {
    YAML::Node handle = place;
    handle = YAML::Clone(value);
  }
};

// Returns "uniform", "log" or "choice" if the node is a range, and otherwise nothing.
std::string KindOfRange(const YAML::Node& node) {
  for (const char* kind : {"uniform", "log", "choice"}) {
    if (node.IsMap() && node[kind]) return kind;
  }
  return "";
}

void FindRanges(const std::string& key, const YAML::Node& node, KeyOrigins& origins,
                std::vector<FoundRange>& found) {
  if (const std::string kind = KindOfRange(node); !kind.empty()) {
    if (!node.Mark().is_null()) origins.NoteLine(key, node.Mark().line + 1);
    found.push_back({key, node, kind, YAML::Clone(node[kind])});
    return;
  }
  for (size_t index = 0; const auto& entry : node) {
    if (node.IsMap()) {
      FindRanges(absl::StrCat(key, ".", entry.first.Scalar()), entry.second, origins, found);
    } else {
      FindRanges(absl::StrCat(key, ".", index++), entry, origins, found);
    }
  }
}

absl::Status CheckForm(const FoundRange& range, KeyOrigins& origins) {
  const bool choice = range.kind == "choice";
  if (range.place.size() > 1 || !range.values.IsSequence() ||
      (choice ? range.values.size() == 0 : range.values.size() != 2)) {
    return Invalid(range.key, ": a range is one of {uniform: [LOW, HIGH]}, {log: [LOW, HIGH]} and ",
                   "{choice: [A, B, ...]}");
  }
  std::vector<FoundRange> inner;
  FindRanges(range.key, range.values, origins, inner);
  return inner.empty() ? absl::OkStatus() : Invalid(range.key, ": a range cannot hold another");
}

// A value as the spec has it, or null for one that leaves its key unset.
Json ValueAt(const v1::JobSpec& spec, const std::string& key) {
  const Json all = ToJson(spec);
  const Json value = all.contains(PointerTo(key)) ? all[PointerTo(key)] : Json();
  return value.is_number_float() && std::isinf(value.get<double>()) ? "Infinity" : value;
}

}  // namespace

absl::StatusOr<std::vector<v1::SearchRange>> TakeRanges(const YAML::Node& root, KeyOrigins& origins,
                                                        const ReadSection& read) {
  std::vector<FoundRange> found;
  for (const char* section : {"model", "train"}) {
    if (root[section]) FindRanges(section, root[section], origins, found);
  }
  for (const FoundRange& range : found)
    MUSTER_RETURN_IF_ERROR(origins.Locate(CheckForm(range, origins)));
  for (const FoundRange& range : found) range.Put(range.values[0]);

  std::vector<v1::SearchRange> ranges;
  for (const FoundRange& range : found) {
    v1::SearchRange& taken = ranges.emplace_back();
    taken.set_key(range.key);
    const std::string name = range.key.substr(0, range.key.find('.'));
    for (const YAML::Node& value : range.values) {
      range.Put(value);
      YAML::Node section(YAML::NodeType::Map);
      section[name] = root[name];
      MUSTER_ASSIGN_OR_RETURN(const v1::JobSpec spec, read(section));
      double end = 0;
      if (range.kind == "choice") {
        taken.add_choice()->set_json(Dump(ValueAt(spec, range.key)));
      } else if (absl::SimpleAtod(value.Scalar(), &end)) {
        (range.kind == "log" ? taken.mutable_log() : taken.mutable_uniform())->Add(end);
      } else {
        return origins.Locate(Invalid(range.key, ": ", range.kind, " takes numbers; use choice"));
      }
    }
    range.Put(range.values[0]);
  }
  return ranges;
}

}  // namespace muster
