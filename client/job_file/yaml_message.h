#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/job_file/key_origins.h"
#include "core/base/status.h"

namespace YAML {
class Node;
}
namespace google::protobuf {
class Message;
class FieldDescriptor;
}  // namespace google::protobuf

namespace muster {

// Parses `text`, which must be a single YAML document. Errors begin with `name`.
absl::StatusOr<YAML::Node> ParseYaml(const std::string& text, const std::string& name);

// A YAML-to-Protobuf reader, which fills a message by field name. It checks keys and types, and
// knows no rule or default. Errors begin with their location. It borrows `origins`, in which it
// records each key's line, and is for one thread.
class YamlReader {
 public:
  // A hook for keys whose YAML form differs from their field. It returns nullopt to have the key
  // read in the usual way.
  using Special =
      std::function<std::optional<absl::Status>(const std::string& key, const YAML::Node&)>;

  YamlReader(KeyOrigins& origins, Special special)
      : origins_(origins), special_(std::move(special)) {}

  // `key` is empty for the document itself. A null value leaves its field unset.
  absl::Status ReadMessage(const std::string& key, const YAML::Node& node,
                           google::protobuf::Message& message);

  // Calls `visit(name, key, value)` on each entry of a map, whose names must be among `names`.
  absl::Status ForEachEntry(const std::string& key, const YAML::Node& node,
                            std::span<const std::string> names,
                            const std::function<absl::Status(const std::string&, const std::string&,
                                                             const YAML::Node&)>& visit);

  // Returns an error which says that `key` should have held `expected`.
  absl::Status Mismatch(const std::string& key, std::string_view expected,
                        const YAML::Node& node) const;

 private:
  absl::Status ReadFields(const std::string& key, const YAML::Node& node,
                          google::protobuf::Message& message);
  absl::Status ReadField(const std::string& key, const YAML::Node& node,
                         google::protobuf::Message& message,
                         const google::protobuf::FieldDescriptor* field);
  absl::Status ReadMap(const std::string& key, const YAML::Node& node,
                       google::protobuf::Message& message,
                       const google::protobuf::FieldDescriptor* field) const;
  absl::Status ReadScalar(const std::string& key, const YAML::Node& node,
                          google::protobuf::Message& message,
                          const google::protobuf::FieldDescriptor* field) const;

  KeyOrigins& origins_;
  Special special_;
};

}  // namespace muster
