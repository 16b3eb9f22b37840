#pragma once

#include <string>
#include <string_view>

#include "google/protobuf/message.h"

// A message's fields by their keys, as in "train.optimizer.lr".
namespace muster {

// It does nothing for a key that the message lacks.
void ClearKey(std::string_view key, google::protobuf::Message& message);

// The first key in which two messages of one type differ, or nothing.
std::string FirstDifference(const google::protobuf::Message& a, const google::protobuf::Message& b);

// Gives `to` each field of `from` that it does not have itself.
void FillIn(const google::protobuf::Message& from, google::protobuf::Message& to);

}  // namespace muster
