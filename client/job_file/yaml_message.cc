#include "client/job_file/yaml_message.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/sources/api/cells.h"
#include "core/base/limits.h"
#include "core/base/wording.h"
#include "core/wire/search.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace muster {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Accepts forms such as 1000, 1_000 and 1e3.
std::optional<int64_t> ParseInteger(const std::string& text) {
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  if (int64_t integer = 0; absl::SimpleAtoi(digits, &integer)) return integer;
  double number = 0;
  if (absl::SimpleAtod(digits, &number) && std::abs(number) < 0x1p53 &&
      number == std::floor(number)) {
    return static_cast<int64_t>(number);
  }
  return std::nullopt;
}

// Suggests what an unknown key of `parent` may have meant. It may belong a level down, as train.lr
// does.
std::string SuggestKey(const std::string& parent, const std::string& name,
                       std::span<const std::string> names) {
  for (const std::string& section : names) {
    const std::string deeper = absl::StrCat(parent, parent.empty() ? "" : ".", section, ".", name);
    if (FieldOf(deeper) != nullptr) return absl::StrCat("; did you mean \"", deeper, "\"?");
  }
  return Suggest(name, names);
}

// Measures a document's size with its aliases expanded, to refuse an alias bomb before it is
// loaded.
class ExpandedSize : public YAML::EventHandler {
 public:
  double bytes() const { return bytes_; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t anchor) override { Add(anchor, 1); }
  // An alias inside its own anchor would expand for ever, so it counts as over the limit.
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t anchor) override {
    bytes_ += sizes_.contains(anchor) ? sizes_[anchor] : 2.0 * kMaxSpecBytes;
  }
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    Add(anchor, 1 + static_cast<double>(value.size()));
  }
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t anchor, YAML::EmitterStyle::value /*style*/) override {
    open_.emplace_back(anchor, bytes_++);
  }
  void OnSequenceEnd() override {
    sizes_[open_.back().first] = bytes_ - open_.back().second;
    open_.pop_back();
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    OnSequenceStart(mark, tag, anchor, style);
  }
  void OnMapEnd() override { OnSequenceEnd(); }

 private:
  void Add(YAML::anchor_t anchor, double bytes) { bytes_ += sizes_[anchor] = bytes; }

  double bytes_ = 0;
  std::map<YAML::anchor_t, double> sizes_;
  // The lists and maps that are open, each with the size at which it began.
  std::vector<std::pair<YAML::anchor_t, double>> open_;
};

}  // namespace

absl::StatusOr<YAML::Node> ParseYaml(const std::string& text, const std::string& name) {
  if (!IsUtf8(text)) return Invalid(name, ": this is not UTF-8 text");
  try {
    // LoadAll would be the way to find a second document, but a stray comma makes it loop for ever.
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    ExpandedSize size;
    if (parser.HandleNextDocument(size) && parser.HandleNextDocument(size)) {
      return Invalid(
          name, ": there is more after the first YAML value: a second document, or a stray comma");
    }
    if (!(size.bytes() <= 1.5 * kMaxSpecBytes)) {
      return Invalid(name, ": with its aliases written out, it is over the limit of ",
                     kMaxSpecBytes >> 20, " MiB");
    }
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    return Invalid(name, ":", error.mark.line + 1, ": this is not YAML: ", error.msg,
                   error.msg == YAML::ErrorMsg::BLOCK_ENTRY ||
                           error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)
                       ? R"(. A lone "-", or a value that begins with "*", needs quotes.)"
                       : "",
                   text.find(": @") == std::string::npos
                       ? ""
                       : R"(. A value that begins with "@" needs quotes.)");
  }
}

absl::Status YamlReader::Mismatch(const std::string& key, std::string_view expected,
                                  const YAML::Node& node) const {
  std::string got = node.IsScalar() ? absl::StrCat("\"", node.Scalar(), "\"") : "nothing";
  if (node.IsSequence()) got = node.size() == 0 ? "an empty list" : "a list";
  if (node.IsMap()) got = "a map";
  if (node.size() > 0 && expected.ends_with("number") &&
      (key.starts_with("model.") || key.starts_with("train.")))
    got += ". To search it, write {uniform: [LOW, HIGH]}, {log: [LOW, HIGH]} or {choice: [A, B]}";
  return origins_.ErrorAt(
      key, absl::StrCat(key, key.empty() ? "" : ": ", "expected ", expected, ", but got ", got));
}

absl::Status YamlReader::ForEachEntry(
    const std::string& key, const YAML::Node& node, std::span<const std::string> names,
    const std::function<absl::Status(const std::string&, const std::string&, const YAML::Node&)>&
        visit) {
  if (!node.IsMap()) return Mismatch(key, "a map of keys", node);
  std::set<std::string> seen;
  for (const auto& entry : node) {
    const std::string& name = entry.first.Scalar();
    const std::string path = key.empty() ? name : absl::StrCat(key, ".", name);
    if (!entry.first.Mark().is_null()) origins_.NoteLine(path, entry.first.Mark().line + 1);
    if (std::ranges::count(names, name) == 0) {
      return origins_.ErrorAt(
          path, absl::StrCat("unknown key \"", path, "\"", SuggestKey(key, name, names)));
    }
    if (!seen.insert(name).second) {
      return origins_.ErrorAt(path, absl::StrCat("\"", path, "\" is given twice"));
    }
    if (!entry.second.IsNull()) MUSTER_RETURN_IF_ERROR(visit(name, path, entry.second));
  }
  return absl::OkStatus();
}

absl::Status YamlReader::ReadMessage(const std::string& key, const YAML::Node& node,
                                     Message& message) {
  const google::protobuf::Descriptor& descriptor = *message.GetDescriptor();
  // `optimizer: sgd` is short for `optimizer: {type: sgd}`.
  if (const FieldDescriptor* type = descriptor.FindFieldByName("type"); type && node.IsScalar()) {
    return ReadScalar(key, node, message, type);
  }
  // And `{flip: {p: 0.3}}` is short for `{type: flip, p: 0.3}`.
  if (const FieldDescriptor* type = descriptor.FindFieldByName("type");
      type && key.ends_with(".augment") && node.IsMap() && node.size() == 1) {
    const auto only = *node.begin();
    if (descriptor.FindFieldByName(only.first.Scalar()) == nullptr) {
      MUSTER_RETURN_IF_ERROR(ReadScalar(key, only.first, message, type));
      return only.second.IsNull() ? absl::OkStatus() : ReadFields(key, only.second, message);
    }
  }
  return ReadFields(key, node, message);
}

absl::Status YamlReader::ReadFields(const std::string& key, const YAML::Node& node,
                                    Message& message) {
  const google::protobuf::Descriptor& descriptor = *message.GetDescriptor();
  std::vector<std::string> names;
  names.reserve(descriptor.field_count());
  for (int i = 0; i < descriptor.field_count(); ++i)
    names.emplace_back(descriptor.field(i)->name());
  // Fields that the client fills in itself.
  for (const char* own : {"balance_classes", "dataset", "missing", "program", "eval_program",
                          "reading", "id_columns", "time_columns", "targets", "functions",
                          "fingerprint", "metrics", "table", "ticks", "ranges", "members"}) {
    std::erase(names, own);
  }
  return ForEachEntry(
      key, node, names,
      [&](const std::string& name, const std::string& path, const YAML::Node& value) {
        if (std::optional<absl::Status> read = special_(path, value)) return *read;
        return ReadField(path, value, message, descriptor.FindFieldByName(name));
      });
}

absl::Status YamlReader::ReadField(const std::string& key, const YAML::Node& node, Message& message,
                                   const FieldDescriptor* field) {
  const bool text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
  if (!text && !field->is_repeated() && node.IsScalar() && node.Scalar() == "none")
    return absl::OkStatus();
  if (field->is_map()) return ReadMap(key, node, message, field);
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE && field->is_repeated()) {
    for (const YAML::Node& item :
         node.IsSequence() ? node.as<std::vector<YAML::Node>>() : std::vector{node}) {
      MUSTER_RETURN_IF_ERROR(
          ReadMessage(key, item, *message.GetReflection()->AddMessage(&message, field)));
    }
    return absl::OkStatus();
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    return ReadMessage(key, node, *message.GetReflection()->MutableMessage(&message, field));
  }
  if (!field->is_repeated() || !node.IsSequence()) return ReadScalar(key, node, message, field);
  // An empty list would read as an absent key, which is harmless only where the default is empty
  // too.
  if (node.size() == 0 && key != "data.ignore" && key != "data.categorical" &&
      key != "data.static" && !key.ends_with("_covariates")) {
    return Mismatch(key, "at least one value", node);
  }
  for (const YAML::Node& item : node) MUSTER_RETURN_IF_ERROR(ReadScalar(key, item, message, field));
  return absl::OkStatus();
}

absl::Status YamlReader::ReadMap(const std::string& key, const YAML::Node& node, Message& message,
                                 const FieldDescriptor* field) const {
  if (!node.IsMap()) return Mismatch(key, "a map", node);
  std::set<std::string> seen;
  for (const auto& entry : node) {
    Message& pair = *message.GetReflection()->AddMessage(&message, field);
    MUSTER_RETURN_IF_ERROR(ReadScalar(key, entry.first, pair, field->message_type()->map_key()));
    MUSTER_RETURN_IF_ERROR(ReadScalar(key, entry.second, pair, field->message_type()->map_value()));
    if (!seen.insert(entry.first.Scalar()).second) {
      return origins_.ErrorAt(key,
                              absl::StrCat(key, ": lists \"", entry.first.Scalar(), "\" twice"));
    }
  }
  return absl::OkStatus();
}

absl::Status YamlReader::ReadScalar(const std::string& key, const YAML::Node& node,
                                    Message& message, const FieldDescriptor* field) const {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
#define MUSTER_PUT(Type, value)                                          \
  (field->is_repeated() ? reflection.Add##Type(&message, field, (value)) \
                        : reflection.Set##Type(&message, field, (value)))
  const std::string& text = node.Scalar();  // Empty if it is not a scalar.
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    if (!node.IsScalar()) return Mismatch(key, "text", node);
    MUSTER_PUT(String, text);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    bool flag = false;
    if (!YAML::convert<bool>::decode(node, flag)) return Mismatch(key, "true or false", node);
    MUSTER_PUT(Bool, flag);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    double number = 0;
    if (!absl::SimpleAtod(text, &number)) return Mismatch(key, "a number", node);
    MUSTER_PUT(Double, number);
  } else if (const std::optional<int64_t> integer = ParseInteger(text); !integer) {
    return Mismatch(key, "a whole number", node);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    MUSTER_PUT(Int64, *integer);
  } else if (std::in_range<int32_t>(*integer)) {
    MUSTER_PUT(Int32, static_cast<int32_t>(*integer));
  } else {
    return Mismatch(key, "a smaller number", node);
  }
#undef MUSTER_PUT
  return absl::OkStatus();
}

}  // namespace muster
