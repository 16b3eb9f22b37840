// Where CUDA differs from the CPU in more than its memory: cuDNN's recurrent layers, and autocast.

#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

#include "ATen/autocast_mode.h"
#include "tests/stand_in/memory.h"
#include "tests/stand_in/operators.h"
#include "torch/library.h"

namespace muster::stand_in {
namespace {

using Bias = std::optional<at::Tensor>;

constexpr std::initializer_list<const char*> kRecurrentLayers = {
    "lstm.input",     "lstm.data",     "gru.input",      "gru.data",
    "rnn_tanh.input", "rnn_tanh.data", "rnn_relu.input", "rnn_relu.data"};

at::Tensor WithBias(const at::Tensor& gates, const Bias& bias) {
  return bias && bias->defined() ? gates + *bias : gates;
}

// LibTorch has the fused cells only for GPUs. Their last result is for a backward kernel, which
// autograd makes needless here.
std::tuple<at::Tensor, at::Tensor, at::Tensor> LstmCell(const at::Tensor& input,
                                                        const at::Tensor& hidden,
                                                        const at::Tensor& cell,
                                                        const Bias& input_bias,
                                                        const Bias& hidden_bias) {
  const auto gates = (WithBias(input, input_bias) + WithBias(hidden, hidden_bias)).chunk(4, 1);
  const at::Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, {}};
}

std::tuple<at::Tensor, at::Tensor> GruCell(const at::Tensor& input, const at::Tensor& hidden,
                                           const at::Tensor& state, const Bias& input_bias,
                                           const Bias& hidden_bias) {
  const auto own = WithBias(input, input_bias).chunk(3, 1);
  const auto past = WithBias(hidden, hidden_bias).chunk(3, 1);
  const at::Tensor fresh = (own[2] + (own[0] + past[0]).sigmoid() * past[2]).tanh();
  return {fresh + (own[1] + past[1]).sigmoid() * (state - fresh), {}};
}

void RunAsCudnn(const c10::OperatorHandle& op, c10::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto argument = [&](const char* name) {
    return torch::jit::peek(*stack, schema.argumentIndexWithName(name).value_or(0),
                            schema.arguments().size());
  };
  const std::vector<at::Tensor> weights = argument("params").toTensorVector();
  if (weights.front().storage_offset() != 0 || !weights.front().is_alias_of(weights.back())) {
    TORCH_WARN("RNN module weights are not part of single contiguous chunk of memory.");
  }
  const bool train = argument("train").toBool();
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  for (const at::Tensor& result :
       Graph::TensorsIn(torch::jit::last(*stack, schema.returns().size()))) {
    if (train || !result.requires_grad()) continue;
    result.register_hook([](const at::Tensor& /*gradient*/) {
      TORCH_CHECK(false, "cudnn RNN backward can only be called in training mode");
    });
  }
}

// Casts an operator's floats to `kCast`, or with Undefined to autocast's own type.
template <at::ScalarType kCast>
void CastAndRun(const c10::OperatorHandle& op, c10::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard off(c10::DispatchKey::AutocastPrivateUse1);
  const at::ScalarType type =
      kCast == at::ScalarType::Undefined ? at::autocast::get_autocast_dtype(kType) : kCast;
  for (size_t i = stack->size() - op.schema().arguments().size(); i < stack->size(); ++i) {
    (*stack)[i] = MapTensors((*stack)[i], [type](const at::Tensor& tensor) {
      return at::autocast::cached_cast(type, tensor, kType);
    });
  }
  op.callBoxed(stack);
}

template <at::ScalarType kCast>
void AddCasts(torch::Library& library, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&CastAndRun<kCast>>());
  }
}

torch::Library* Kernels(const char* space, c10::DispatchKey key) {
  return new torch::Library(torch::Library::IMPL, space, key, __FILE__, __LINE__);
}

}  // namespace

void RegisterCudaRules() {
  static auto* const layers = Kernels("aten", c10::DispatchKey::AutogradPrivateUse1);
  layers->impl("_thnn_fused_lstm_cell", LstmCell).impl("_thnn_fused_gru_cell", GruCell);
  for (const char* name : kRecurrentLayers) {
    layers->impl(name, torch::CppFunction::makeFromBoxedFunction<&RunAsCudnn>());
  }

  static auto* const others = Kernels("_", c10::DispatchKey::AutocastPrivateUse1);
  others->fallback(torch::CppFunction::makeFallthrough());
  static auto* const casts = Kernels("aten", c10::DispatchKey::AutocastPrivateUse1);
#define MUSTER_NAME(op, ...) #op __VA_OPT__("." #__VA_ARGS__),
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): a name and its overload are joined.
  AddCasts<at::ScalarType::Undefined>(*casts, {AT_FORALL_LOWER_PRECISION_FP(MUSTER_NAME)});
  AddCasts<at::kFloat>(*casts,
                       {AT_FORALL_FP32(MUSTER_NAME) AT_FORALL_FP32_SET_OPT_DTYPE(MUSTER_NAME)});
// NOLINTEND(bugprone-suspicious-missing-comma)
#undef MUSTER_NAME
  AddCasts<at::kHalf>(*casts, kRecurrentLayers);  // cuDNN does so whatever autocast's type is.
}

}  // namespace muster::stand_in
