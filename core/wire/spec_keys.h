#pragma once

#include <string>
#include <string_view>

#include "google/protobuf/message.h"

// Clears, compares and merges a message's fields by reflection. A key is a dotted path, such as
// "train.optimizer.lr".
namespace muster {

// Clears the field at `key`, if the message has one.
void ClearKey(std::string_view key, google::protobuf::Message& message);

// The first key in which two messages of one type differ, or an empty string.
std::string FirstDifference(const google::protobuf::Message& a, const google::protobuf::Message& b);

// Gives `to` each field of `from` that it does not have itself.
void FillIn(const google::protobuf::Message& from, google::protobuf::Message& to);

}  // namespace muster
