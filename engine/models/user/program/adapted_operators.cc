#include "engine/models/user/program/adapted_operators.h"

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ATen/core/dispatch/Dispatcher.h"
#include "c10/core/GradMode.h"
#include "c10/core/impl/LocalDispatchKeySet.h"
#include "torch/library.h"

namespace muster {
namespace {

constexpr std::array kAdaptedOperators = {"aten::lstm.input",
                                          "aten::lstm.data",
                                          "aten::gru.input",
                                          "aten::gru.data",
                                          "aten::rnn_tanh.input",
                                          "aten::rnn_tanh.data",
                                          "aten::rnn_relu.input",
                                          "aten::rnn_relu.data",
                                          "aten::_pack_padded_sequence",
                                          "aten::_pad_packed_sequence",
                                          "aten::tensor_split.tensor_indices_or_sections"};
constexpr std::array kHostArguments = {"lengths", "batch_sizes", "tensor_indices_or_sections"};

std::string OwnName(const c10::FunctionSchema& schema) {
  return "muster" + schema.name().substr(schema.name().find("::"));
}

// Calls one of LibTorch's operators in a way that every device takes.
class AdaptedOperator : public c10::OperatorKernel {
 public:
  explicit AdaptedOperator(c10::OperatorHandle plain) : plain_(std::move(plain)) {}

  void operator()(const c10::OperatorHandle& /*own*/, c10::DispatchKeySet /*keys*/,
                  c10::Stack* stack) {
    const std::span arguments = std::span(*stack).last(plain_.schema().arguments().size());
    const at::Device device = arguments.front().toTensor().device();
    for (const char* name : kHostArguments) {
      if (c10::IValue* value = Find(arguments, name)) *value = value->toTensor().cpu();
    }
    if (Find(arguments, "hx") != nullptr) AdaptRecurrent(arguments);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    plain_.callBoxed(stack);
    if (plain_.schema().name() == "aten::_pad_packed_sequence") {
      stack->back() = stack->back().toTensor().to(device);
    }
  }

 private:
  c10::IValue* Find(std::span<c10::IValue> arguments, std::string_view name) const {
    const std::optional<int> index = plain_.schema().argumentIndexWithName(name);
    return index ? &arguments[*index] : nullptr;
  }

  void AdaptRecurrent(std::span<c10::IValue> arguments) const {
    c10::IValue& train = *Find(arguments, "train");
    if (!train.toBool() && c10::GradMode::is_enabled()) {
      train = true;
      *Find(arguments, "dropout") = 0.0;
    }
    // Under autocast, the layers before it give bfloat16.
    const at::ScalarType type = Find(arguments, "params")->toTensorList().get(0).scalar_type();
    arguments.front() = arguments.front().toTensor().to(type);
    c10::IValue& state = *Find(arguments, "hx");
    if (state.isTensor()) {
      state = state.toTensor().to(type);
      return;
    }
    std::vector<at::Tensor> parts = state.toTensorVector();
    for (at::Tensor& part : parts) part = part.to(type);
    state = parts;
  }

  c10::OperatorHandle plain_;
};

// The operators stay registered for as long as the process lives.
torch::Library* RegisterAdaptedOperators() {
  auto* library =
      new torch::Library(torch::Library::DEF, "muster", std::nullopt, __FILE__, __LINE__);
  for (const char* text : kAdaptedOperators) {
    const c10::OperatorName name = torch::jit::parseName(text);
    const c10::OperatorHandle plain = c10::Dispatcher::singleton().findSchemaOrThrow(
        name.name.c_str(), name.overload_name.c_str());
    library->def(
        plain.schema().cloneWithName(OwnName(plain.schema()), name.overload_name),
        torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AdaptedOperator>(plain)));
  }
  return library;
}

}  // namespace

std::optional<std::string> AdaptedOperatorFor(const c10::FunctionSchema& schema) {
  if (std::ranges::count(kAdaptedOperators, c10::toString(schema.operator_name())) == 0) {
    return std::nullopt;
  }
  [[maybe_unused]] static const torch::Library* const kLibrary = RegisterAdaptedOperators();
  return OwnName(schema);
}

}  // namespace muster
