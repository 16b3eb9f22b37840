#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/models/user/exported_operands.h"

namespace muster {

// A .pt2 file's list of calls, made through LibTorch's dispatcher, and so with autograd.
class ExportedGraph {
 public:
  using Stack = std::vector<c10::IValue>;

  // It adds the operators that LibTorch lacks to `unknown`, and must not run if there are any.
  ExportedGraph(const Json& graph, Loading& loading, std::set<std::string>& unknown);

  // Replaces the graph's inputs with its outputs.
  void Run(Stack& stack) const;

 private:
  class Compiler;

  // Where a value goes: to one register, or a list's items to one each. -1 is nowhere.
  struct Destination {
    bool list = false;
    std::vector<int> registers;

    void Store(c10::IValue value, Registers& to) const;
  };

  struct Call {
    std::string label;
    std::vector<Operand> operands;
    std::function<void(Stack&)> run;
    std::vector<Destination> results;
    std::vector<int> last_uses;  // Freed afterwards.
  };

  std::vector<Destination> inputs_;
  std::vector<Call> calls_;
  std::vector<Operand> outputs_;
  int registers_ = 0;
};

}  // namespace muster
