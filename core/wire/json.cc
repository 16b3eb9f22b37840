#include "core/wire/json.h"

#include "core/wire/messages.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// `index` is only read for a repeated field.
Json ValueOf(const Message& message, const FieldDescriptor* field, int index) {
  const Reflection& reflection = *message.GetReflection();
#define MUSTER_GET(Type)                                                      \
  (field->is_repeated() ? reflection.GetRepeated##Type(message, field, index) \
                        : reflection.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return MUSTER_GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return MUSTER_GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return MUSTER_GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return MUSTER_GET(UInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return MUSTER_GET(Double);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return MUSTER_GET(Float);
    case FieldDescriptor::CPPTYPE_BOOL:
      return MUSTER_GET(Bool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return NameOf(field->enum_type()->FindValueByNumber(MUSTER_GET(EnumValue)));
    case FieldDescriptor::CPPTYPE_STRING:
      return MUSTER_GET(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(MUSTER_GET(Message));
  }
#undef MUSTER_GET
  return nullptr;
}

}  // namespace

Json ToJson(const Message& message) {
  const Reflection& reflection = *message.GetReflection();
  Json json = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    const std::string name(field->name());
    if (field->is_repeated()) {
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        json[name].push_back(ValueOf(message, field, index));
      }
    } else if (!field->has_presence() || reflection.HasField(message, field)) {
      json[name] = ValueOf(message, field, 0);
    }
  }
  return json;
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace muster
