#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ATen/core/ivalue.h"
#include "engine/models/user/program/program.h"
#include "nlohmann/json_fwd.hpp"

// The operands of the calls in a .pt2 file's graph. In the file's JSON, a union is an object with
// one key.
namespace muster {

using Json = nlohmann::json;

// A graph's named values while it runs.
using Registers = std::vector<c10::IValue>;
// Reads one argument of a call: a constant, a register, or a list of them.
using Operand = std::function<c10::IValue(const Registers&)>;

// Returns the dtype that the file calls `number`. The file's numbering differs from c10's.
at::ScalarType ScalarTypeOf(const Json& number);

// The names in an argument, in order: several for a list, and an empty one for a constant.
std::vector<std::string> NamesIn(const Json& argument);

// Gives each of one graph's names a register, and compiles arguments into Operands. It borrows
// `loading`.
class Operands {
 public:
  explicit Operands(const LoadContext& loading) : loading_(loading) {}

  int Define(const std::string& name);
  int size() const { return size_; }

  // `type` is the type that the operator takes for this argument, or null if there is no operator.
  Operand Compile(const Json& argument, const c10::TypePtr& type);
  // Returns the registers that are read by the operands compiled since the last TakeReads.
  std::vector<int> TakeReads();

 private:
  Operand Single(const std::string& kind, const Json& value);
  Operand List(const std::string& kind, const Json& items, const c10::TypePtr& type);
  Operand Read(const std::string& name);

  const LoadContext& loading_;
  std::map<std::string, int> registers_;
  int size_ = 0;
  std::vector<int> reads_;
};

}  // namespace muster
