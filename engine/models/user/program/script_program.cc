// Runs TorchScript.

#include <algorithm>
#include <sstream>
#include <utility>

#include "ATen/ops/from_blob.h"
#include "absl/strings/ascii.h"
#include "engine/api/torch_guard.h"
#include "engine/models/user/program/adapted_operators.h"
#include "engine/models/user/program/archive.h"
#include "engine/models/user/program/program.h"
#include "torch/csrc/jit/api/function_impl.h"
#include "torch/csrc/jit/passes/inliner.h"
#include "torch/csrc/jit/runtime/interpreter.h"
#include "torch/csrc/jit/serialization/import.h"

namespace muster {
namespace {

namespace jit = torch::jit;

// The cause in one of TorchScript's errors, without its tracebacks.
std::string CauseOf(std::string_view error) {
  constexpr std::string_view kMark = "\nRuntimeError: ";
  error = absl::StripAsciiWhitespace(error);
  if (const size_t mark = error.rfind(kMark); mark != std::string_view::npos) {
    error.remove_prefix(mark + kMark.size());
  }
  return std::string(error.substr(0, error.find('\n')));
}

jit::Module Open(std::string_view file, at::Device device) {
  try {
    return jit::load(ReaderOf(file), device);
  } catch (const c10::Error& error) {
    Refuse(CauseOf(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    Refuse(CauseOf(error.what()));
  }
}

template <typename Visit>
void ForEachNode(jit::Block& block, const Visit& visit) {
  for (jit::Node* node : block.nodes()) {
    visit(*node);
    for (jit::Block* inner : node->blocks()) ForEachNode(*inner, visit);
  }
}

// Whether `forward` came from torch.jit.trace. A trace has no branches and never reads
// `self.training`, because its mode is baked in.
bool IsTraced(const jit::GraphFunction& forward) {
  const std::shared_ptr<jit::Graph> graph = forward.graph()->copy();
  jit::Inline(*graph);
  bool traced = true;
  ForEachNode(*graph->block(), [&](const jit::Node& node) {
    traced &= node.kind() != c10::prim::If &&
              (node.kind() != c10::prim::GetAttr || node.s(c10::attr::name) != "training");
  });
  return traced;
}

bool TakesTensors(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.arguments(), [](const c10::Argument& parameter) {
    return parameter.type()->kind() == c10::TypeKind::TensorType;
  });
}

// Points a call's constant arguments at the engine's device, types and mode.
void Rewrite(jit::Node& node, LoadContext& loading) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  const bool untracked = schema != nullptr && node.hasNamedInput("running_mean") &&
                         node.namedInput("running_mean")->mustBeNone();
  for (size_t i = 0;
       schema != nullptr && i < std::min(node.inputs().size(), schema->arguments().size()); ++i) {
    const std::optional<c10::IValue> given = jit::toIValue(node.input(i));
    const std::string& name = schema->arguments()[i].name();
    if (!given) continue;
    c10::IValue other;
    // With no device and no tensor to follow, as in torch.zeros(n), a new tensor is on the CPU.
    if (given->isDevice() || (given->isNone() && name == "device" && !TakesTensors(*schema)))
      other = loading.device;
    if (given->isBool() && loading.ShouldClearModeFlag(name, given->toBool(), untracked))
      other = false;
    if (given->isDouble() && loading.ShouldZeroDropout(name, given->toDouble())) other = 0.0;
    if (given->isInt() && name == "dtype") other = loading.Cast(given->toScalarType());
    if (other.isNone()) continue;
    const jit::WithInsertPoint before(&node);
    node.replaceInput(i, node.owningGraph()->insertConstant(other));
  }
}

// Keeps all tensors on the engine's device: it drops the calls that move one, and replaces the
// operators that would need one on the host.
void KeepOnDevice(jit::Graph& graph) {
  std::vector<jit::Node*> replaced;
  ForEachNode(*graph.block(), [&](jit::Node& node) {
    const c10::FunctionSchema* schema = node.maybeSchema();
    if (schema == nullptr) return;
    if (schema->name() == "aten::cpu" || schema->name() == "aten::cuda") {
      node.output()->replaceAllUsesWith(node.input(0));
    } else if (const std::optional<std::string> other = AdaptedOperatorFor(*schema)) {
      node.replaceWithNewSymbol(c10::Symbol::fromQualString(*other));
    } else {
      return;
    }
    replaced.push_back(&node);
  });
  for (jit::Node* node : replaced) node->destroy();
}

// Removes BatchNorm's check that it has more than one sample, because a worker's slice may be a
// single sample though its batch is not.
void AllowLoneRows(jit::Graph& graph) {
  std::vector<jit::Node*> refusals;
  ForEachNode(*graph.block(), [&](jit::Node& node) {
    if (node.kind() != c10::prim::RaiseException) return;
    const jit::Node& message = *node.input(0)->node();
    if (message.kind() != c10::aten::format) return;
    const std::optional<std::string> text = jit::constant_as<std::string>(message.input(0));
    if (text && text->starts_with("Expected more than 1 value per channel"))
      refusals.push_back(&node);
  });
  for (jit::Node* node : refusals) node->destroy();
}

void ListTensors(const c10::IValue& value, const std::string& name, std::vector<Output>& tensors) {
  if (value.isTensor()) return tensors.push_back({name, value.toTensor()});
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      const std::string key =
          entry.key().isString() ? entry.key().toStringRef() : c10::str(entry.key());
      ListTensors(entry.value(), OutputName(name, key), tensors);
    }
  }
  if (!value.isTuple() && !value.isList()) return;
  const std::vector<c10::IValue> items =
      value.isTuple() ? value.toTupleRef().elements().vec() : value.toListRef().vec();
  const auto fields = value.isTuple() ? value.toTupleRef().type()->schema() : nullptr;
  for (size_t i = 0; i < items.size(); ++i) {
    ListTensors(items[i],
                OutputName(name, fields ? fields->arguments()[i].name() : absl::StrCat(i)),
                tensors);
  }
}

class ScriptProgram : public Program {
 public:
  ScriptProgram(std::string_view file, LoadContext& loading) : module_(Open(file, loading.device)) {
    // Layers that were saved in eval mode in a model that trains stay so.
    const bool trains = loading.mode == LoadContext::Mode::kTraining;
    if (!trains || !module_.is_training()) module_.train(trains);
    const std::optional<jit::Method> forward = module_.find_method("forward");
    if (!forward) Refuse("the module has no forward method");
    TakeTensors(loading);
    const auto& parameters = forward->function().getSchema().arguments();
    for (const c10::Argument& parameter : std::span(parameters).subspan(1)) {
      arguments_.push_back({parameter.name(), !parameter.default_value().has_value()});
      defaults_.push_back(parameter.default_value().value_or(c10::IValue()));
    }

    const jit::GraphFunction& function = jit::toGraphFunction(forward->function());
    const std::shared_ptr<jit::Graph> graph = function.optimized_graph()->copy();
    const LoadContext::Mode asked = loading.mode;
    if (asked == LoadContext::Mode::kDerivedEvaluation && !IsTraced(function)) {
      loading.mode = LoadContext::Mode::kEvaluation;
    }
    ForEachNode(*graph->block(), [&](jit::Node& node) { Rewrite(node, loading); });
    loading.mode = asked;
    KeepOnDevice(*graph);
    AllowLoneRows(*graph);
    // Use the plain interpreter. The profiling executor would change the graph, and so the
    // rounding, after a worker's first few steps.
    code_ = jit::Code(graph, "forward");
  }

  std::vector<Output> Run(const std::vector<at::Tensor>& inputs) override {
    jit::Stack stack = {module_._ivalue()};
    for (size_t i = 0; i < inputs.size(); ++i) {
      stack.push_back(inputs[i].defined() ? c10::IValue(inputs[i]) : defaults_[i]);
    }
    try {
      jit::InterpreterState(code_).run(stack);
    } catch (const c10::Error& error) {
      Refuse(CauseOf(error.what_without_backtrace()));
    } catch (const std::exception& error) {
      Refuse(CauseOf(error.what()));
    }
    std::vector<Output> tensors;
    ListTensors(stack.back(), "", tensors);
    return tensors;
  }

  // A module may assign a new tensor to a buffer's name.
  void StoreBuffers() override {
    for (const Buffer& buffer : buffers_) {
      const c10::IValue& now = buffer.owner->getSlot(buffer.slot);
      if (!now.isTensor() || now.toTensor().is_same(buffer.handle)) continue;
      buffer.handle.copy_(now.toTensor().detach());
      buffer.owner->setSlot(buffer.slot, buffer.handle);
    }
  }

 private:
  struct Buffer {
    jit::ObjectPtr owner;
    size_t slot;
    at::Tensor handle;
  };

  void TakeTensors(LoadContext& loading) {
    const auto take = [&](const jit::NameTensor& named, ModelTensor::Kind kind) {
      if (loading.mode == LoadContext::Mode::kTraining)
        return loading.Add(named.name, kind, named.value);
      std::vector<at::Tensor>& handles = loading.Find(named.name).handles;
      if (named.value.sizes() != handles.front().sizes()) {
        Refuse("its ", named.name, " has another shape than that of model.path");
      }
      handles.push_back(named.value);
    };
    for (const auto& named : module_.named_parameters()) take(named, ModelTensor::Kind::kParameter);
    for (const auto& named : module_.named_buffers()) take(named, ModelTensor::Kind::kBuffer);
    for (const jit::Module& owner : module_.modules()) {
      for (const auto& named : owner.named_buffers(/*recurse=*/false)) {
        buffers_.push_back(
            {owner._ivalue(), owner.type()->getAttributeSlot(named.name), named.value});
      }
    }
  }

  jit::Module module_;
  jit::Code code_;
  std::vector<c10::IValue> defaults_;
  std::vector<Buffer> buffers_;
};

}  // namespace

std::unique_ptr<Program> LoadScript(std::string_view file, LoadContext& loading) {
  return std::make_unique<ScriptProgram>(file, loading);
}

absl::StatusOr<std::string> ScriptWithWeights(std::string_view file, const Tensors& weights) {
  return GuardTorch([&]() -> absl::StatusOr<std::string> {
    jit::Module module = Open(file, at::kCPU);
    LoadContext loading{at::kCPU};
    for (const auto& named : module.named_parameters()) {
      loading.Add(named.name, ModelTensor::Kind::kParameter, named.value);
    }
    for (const auto& named : module.named_buffers()) {
      loading.Add(named.name, ModelTensor::Kind::kBuffer, named.value);
    }
    // The module keeps its own types, which its code may rely on.
    for (const NamedTensor& trained : weights) {
      const at::Tensor own = loading.Find(trained.name).handles.front().detach();
      if (own.numel() == 0) continue;
      own.copy_(at::from_blob(const_cast<char*>(trained.bytes().data()), trained.shape,
                              loading.Cast(own.scalar_type())));
    }
    module.eval();
    std::ostringstream bytes;
    module.save(bytes);
    return std::move(bytes).str();
  });
}

}  // namespace muster
