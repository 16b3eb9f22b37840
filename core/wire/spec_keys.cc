#include "core/wire/spec_keys.h"

#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/util/field_comparator.h"
#include "google/protobuf/util/message_differencer.h"

namespace muster {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void ClearKey(std::string_view key, Message& message) {
  const size_t dot = key.find('.');
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(key.substr(0, dot));
  const auto* reflection = message.GetReflection();
  if (field == nullptr) return;
  if (dot == std::string_view::npos) return reflection->ClearField(&message, field);
  if (field->message_type() != nullptr && !field->is_repeated() &&
      reflection->HasField(message, field)) {
    ClearKey(key.substr(dot + 1), *reflection->MutableMessage(&message, field));
  }
}

std::string FirstDifference(const Message& a, const Message& b) {
  google::protobuf::util::DefaultFieldComparator comparator;
  comparator.set_treat_nan_as_equal(true);
  google::protobuf::util::MessageDifferencer differencer;
  differencer.set_field_comparator(&comparator);
  differencer.set_message_field_comparison(google::protobuf::util::MessageDifferencer::EQUIVALENT);
  for (int i = 0; i < a.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = a.GetDescriptor()->field(i);
    if (differencer.CompareWithFields(a, b, {field}, {field})) continue;
    if (field->message_type() == nullptr || field->is_repeated()) return std::string(field->name());
    return absl::StrCat(field->name(), ".",
                        FirstDifference(a.GetReflection()->GetMessage(a, field),
                                        b.GetReflection()->GetMessage(b, field)));
  }
  return "";
}

void FillIn(const Message& from, Message& to) {
  const std::unique_ptr<Message> rest(from.New());
  rest->CopyFrom(from);
  std::vector<const FieldDescriptor*> own;
  to.GetReflection()->ListFields(to, &own);
  for (const FieldDescriptor* field : own) rest->GetReflection()->ClearField(rest.get(), field);
  to.MergeFrom(*rest);
}

}  // namespace muster
