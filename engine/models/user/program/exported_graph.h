#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/models/user/program/exported_operands.h"

namespace muster {

// An interpreter for the graph of a .pt2 file (torch.export). It calls each operator through
// LibTorch's dispatcher, and so with autograd. Calls throw as LibTorch's do.
class ExportedGraph {
 public:
  using Stack = std::vector<c10::IValue>;

  // Compiles `graph`, and adds the operators that LibTorch lacks to `unknown`. Do not call Run if
  // there are any.
  ExportedGraph(const Json& graph, LoadContext& loading, std::set<std::string>& unknown);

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
    std::vector<int> last_uses;  // The registers that no later call reads, which are freed.
  };

  std::vector<Destination> inputs_;
  std::vector<Call> calls_;
  std::vector<Operand> outputs_;
  int registers_ = 0;
};

}  // namespace muster
