#include "engine/models/user/program/exported_graph.h"

#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "c10/core/GradMode.h"
#include "engine/models/user/program/adapted_operators.h"
#include "engine/models/user/program/autocast.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

using Arithmetic = double (*)(double, double);

// Returns the function for one of Python's operators on sizes, which doubles hold exactly, or null
// if `target` is anything else.
Arithmetic FindArithmetic(const std::string& target) {
  static const std::map<std::string, Arithmetic> kOperators = {
      {"_operator.add", [](double a, double b) { return a + b; }},
      {"_operator.sub", [](double a, double b) { return a - b; }},
      {"_operator.mul", [](double a, double b) { return a * b; }},
      {"_operator.truediv", [](double a, double b) { return a / b; }},
      {"_operator.floordiv", [](double a, double b) { return std::floor(a / b); }},
      {"_operator.mod", [](double a, double b) { return a - b * std::floor(a / b); }},
      {"_operator.pow", [](double a, double b) { return std::pow(a, b); }},
      {"_operator.neg", [](double a, double) { return -a; }},
      {"_operator.pos", [](double a, double) { return a; }},
      {"_operator.eq", [](double a, double b) { return a == b ? 1.0 : 0.0; }},
      {"_operator.ne", [](double a, double b) { return a != b ? 1.0 : 0.0; }},
      {"_operator.lt", [](double a, double b) { return a < b ? 1.0 : 0.0; }},
      {"_operator.le", [](double a, double b) { return a <= b ? 1.0 : 0.0; }},
      {"_operator.gt", [](double a, double b) { return a > b ? 1.0 : 0.0; }},
      {"_operator.ge", [](double a, double b) { return a >= b ? 1.0 : 0.0; }},
      {"_operator.and_",
       [](double a, double b) { return static_cast<double>(std::lround(a) & std::lround(b)); }},
      {"_operator.or_",
       [](double a, double b) { return static_cast<double>(std::lround(a) | std::lround(b)); }},
      {"math.trunc", [](double a, double) { return std::trunc(a); }},
      {"math.floor", [](double a, double) { return std::floor(a); }},
      {"math.ceil", [](double a, double) { return std::ceil(a); }},
      {"torch.sym_max", [](double a, double b) { return std::max(a, b); }},
      {"torch.sym_min", [](double a, double b) { return std::min(a, b); }},
      {"torch.sym_int", [](double a, double) { return std::trunc(a); }},
      {"torch.sym_float", [](double a, double) { return a; }},
      {"torch.sym_not", [](double a, double) { return a == 0 ? 1.0 : 0.0; }},
      {"torch._sym_sqrt", [](double a, double) { return std::sqrt(a); }}};
  const auto found = kOperators.find(target);
  return found == kOperators.end() ? nullptr : found->second;
}

// Returns a label such as "aten.linear in fc1". A node's stack of modules ends with the innermost
// module's key, path and class.
std::string LabelOf(const Json& node) {
  const std::string target = node.at("target");
  const std::string label(absl::StripSuffix(absl::StripPrefix(target, "torch.ops."), ".default"));
  const std::string modules = node.value("metadata", Json::object()).value("nn_module_stack", "");
  const std::vector<std::string> innermost =
      absl::StrSplit(modules.substr(modules.rfind(';') + 1), ',');
  return innermost.size() == 3 && !innermost[1].empty() ? label + " in " + innermost[1] : label;
}

}  // namespace

class ExportedGraph::Compiler {
 public:
  Compiler(LoadContext& loading, std::set<std::string>& unknown)
      : loading_(loading), unknown_(unknown), operands_(loading) {}

  void Compile(const Json& json, ExportedGraph& graph) {
    for (const Json& input : json.at("inputs")) graph.inputs_.push_back(Define(input));
    std::map<int, size_t> last_call;
    for (const Json& node : json.at("nodes")) {
      // This operator asserts the export's device and types, which need not be the engine's.
      if (node.at("target") == "torch.ops.aten._assert_tensor_metadata.default") continue;
      Call call{LabelOf(node)};
      if (!Bind(node, call)) unknown_.insert(call.label.substr(0, call.label.find(' ')));
      for (const int read : operands_.TakeReads()) last_call[read] = graph.calls_.size();
      for (const Json& output : node.at("outputs")) call.results.push_back(Define(output));
      graph.calls_.push_back(std::move(call));
    }
    for (const Json& output : json.at("outputs")) {
      graph.outputs_.push_back(operands_.Compile(output, nullptr));
    }
    for (const int read : operands_.TakeReads()) last_call.erase(read);
    for (const auto& [place, call] : last_call) graph.calls_[call].last_uses.push_back(place);
    graph.registers_ = operands_.size();
  }

 private:
  using Graph = std::shared_ptr<const ExportedGraph>;

  Destination Define(const Json& argument) {
    Destination destination{.list = argument.front().is_array()};
    for (const std::string& name : NamesIn(argument)) {
      destination.registers.push_back(name.empty() ? -1 : operands_.Define(name));
    }
    return destination;
  }

  // Returns false for an operator that cannot run.
  bool Bind(const Json& node, Call& call) {
    const std::string target = node.at("target");
    if (const Arithmetic compute = FindArithmetic(target))
      return BindArithmetic(node, compute, call);
    // Whether a view is possible depends on strides, and so on the device that it was exported on.
    if (target == "torch.ops.aten.view.default") {
      Json reshape = {{"target", "torch.ops.aten.reshape.default"}, {"inputs", node.at("inputs")}};
      reshape["inputs"].at(1)["name"] = "shape";
      return Bind(reshape, call);
    }
    const std::vector<std::string> parts = absl::StrSplit(target, '.');
    if (!target.starts_with("torch.ops.")) return false;
    if (parts[2] == "higher_order") return BindControl(parts.back(), node.at("inputs"), call);
    if (parts.size() != 5) return false;
    const std::string overload = parts[4] == "default" ? "" : parts[4];
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    auto handle = dispatcher.findSchema({parts[2] + "::" + parts[3], overload});
    if (!handle) return false;
    if (const auto other = AdaptedOperatorFor(handle->schema())) {
      handle = dispatcher.findSchemaOrThrow(other->c_str(), overload.c_str());
    }
    BindArguments(handle->schema(), node.at("inputs"), call);
    call.run = [handle = *handle](Stack& stack) { handle.callBoxed(stack); };
    return true;
  }

  bool BindArithmetic(const Json& node, Arithmetic compute, Call& call) {
    for (const Json& input : node.at("inputs")) {
      call.operands.push_back(operands_.Compile(input.at("arg"), c10::FloatType::get()));
    }
    const Json& result = node.at("outputs").at(0);
    call.run = [compute, whole = result.contains("as_sym_int"),
                truth = result.contains("as_sym_bool")](Stack& stack) {
      const double value = compute(stack.at(0).toDouble(), stack.back().toDouble());
      stack = {value};
      if (whole) stack.front() = int64_t{std::llround(value)};
      if (truth) stack.front() = value != 0;
    };
    return true;
  }

  void BindArguments(const c10::FunctionSchema& schema, const Json& inputs, Call& call) {
    std::map<std::string, Json> given;
    for (const Json& input : inputs) given[input.at("name")] = input.at("arg");
    const bool untracked =
        given.contains("running_mean") && given["running_mean"].contains("as_none");
    for (const c10::Argument& parameter : schema.arguments()) {
      const std::string& name = parameter.name();
      auto entry = given.extract(name);
      if (!entry) {
        const std::optional<c10::IValue>& fallback = parameter.default_value();
        if (!fallback) Refuse(call.label, " lacks its argument ", name);
        call.operands.emplace_back([value = *fallback](const Registers&) { return value; });
        continue;
      }
      Json& argument = entry.mapped();
      if (argument.contains("as_bool") &&
          loading_.ShouldClearModeFlag(name, argument.front(), untracked)) {
        argument.front() = false;
      }
      if (argument.front().is_number() && loading_.ShouldZeroDropout(name, argument.front()))
        argument.front() = 0;
      if (argument.contains("as_int") && parameter.N()) {
        argument = {{"as_ints", Json(static_cast<size_t>(*parameter.N()), argument.front())}};
      }
      call.operands.push_back(operands_.Compile(argument, parameter.type()));
    }
    if (given.empty()) return;
    Refuse(call.label, " has the argument ", given.begin()->first, ", which this LibTorch lacks");
  }

  // The blocks of torch.no_grad, torch.autocast and torch.cond are graphs of their own.
  bool BindControl(const std::string& name, const Json& inputs, Call& call) {
    std::vector<Graph> graphs;
    const bool known =
        name == "wrap_with_set_grad_enabled" || name == "wrap_with_autocast" || name == "cond";
    for (const Json& input : known ? inputs : Json::array()) {
      const Json& argument = input.at("arg");
      if (argument.contains("as_graph")) {
        graphs.push_back(
            std::make_shared<ExportedGraph>(argument.front().at("graph"), loading_, unknown_));
      } else {
        call.operands.push_back(operands_.Compile(argument, nullptr));
      }
    }
    if (name == "cond") {
      call.run = [graphs](Stack& stack) {
        const c10::IValue& test = stack.at(0);
        const bool holds = test.isTensor() ? test.toTensor().is_nonzero() : test.toBool();
        stack = stack.at(1).toListRef().vec();
        graphs.at(holds ? 0 : 1)->Run(stack);
      };
    } else if (name == "wrap_with_autocast") {
      call.run = [graphs, device = loading_.device.type()](Stack& stack) {
        const at::ScalarType type = stack.at(1).isNone() ? at::autocast::get_autocast_dtype(device)
                                                         : stack[1].toScalarType();
        const Autocast autocast(device, stack.at(2).toBool(), type);
        stack.erase(stack.begin(), stack.begin() + std::min<int64_t>(4, std::ssize(stack)));
        graphs.at(0)->Run(stack);
      };
    } else {
      call.run = [graphs](Stack& stack) {
        const c10::AutoGradMode mode(stack.at(0).toBool());
        stack.erase(stack.begin());
        graphs.at(0)->Run(stack);
      };
    }
    return known;
  }

  LoadContext& loading_;
  std::set<std::string>& unknown_;
  Operands operands_;
};

ExportedGraph::ExportedGraph(const Json& graph, LoadContext& loading,
                             std::set<std::string>& unknown) {
  Compiler(loading, unknown).Compile(graph, *this);
}

void ExportedGraph::Destination::Store(c10::IValue value, Registers& to) const {
  if (!list) {
    if (registers.front() >= 0) to[registers.front()] = std::move(value);
    return;
  }
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  if (items.size() != registers.size()) {
    Refuse("it gave ", items.size(), " tensors, and ", registers.size(), " when it was exported");
  }
  for (size_t i = 0; i < items.size(); ++i) {
    if (registers[i] >= 0) to[registers[i]] = items[i];
  }
}

void ExportedGraph::Run(Stack& stack) const {
  Registers registers(registers_);
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].Store(std::move(stack.at(i)), registers);
  for (const Call& call : calls_) {
    try {
      stack.clear();
      for (const Operand& operand : call.operands) stack.push_back(operand(registers));
      for (const int place : call.last_uses) registers[place] = c10::IValue();
      call.run(stack);
      for (size_t i = 0; i < std::min(stack.size(), call.results.size()); ++i) {
        call.results[i].Store(std::move(stack[i]), registers);
      }
    } catch (const c10::Error& error) {
      Refuse(call.label, ": ", error.what_without_backtrace());
    } catch (const std::exception& error) {
      Refuse(call.label, ": ", error.what());
    }
  }
  stack.clear();
  for (const Operand& output : outputs_) stack.push_back(output(registers));
}

}  // namespace muster
