#include "tests/stand_in/operators.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "tests/stand_in/memory.h"
#include "torch/library.h"

namespace muster::stand_in {
namespace {

bool IsAnyOf(const c10::OperatorHandle& op, std::initializer_list<std::string_view> names) {
  const std::string_view own = std::string_view(op.schema().name()).substr(sizeof "aten:");
  return std::ranges::count(names, own) > 0;
}

bool Writes(const c10::Argument& parameter) {
  return parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
}

// Whether CUDA would take `tensor`, which is on the host, beside tensors of its own.
bool MayStayOnHost(const c10::OperatorHandle& op, const c10::Argument& parameter,
                   const at::Tensor& tensor) {
  if (IsAnyOf(op, {"copy_"})) return true;
  if (IsAnyOf(op, {"index", "_index_put_impl_"}) && parameter.name() == "indices") return true;
  return tensor.dim() == 0 && !Writes(parameter) &&
         (op.hasTag(at::Tag::pointwise) ||
          IsAnyOf(op, {"fill_", "masked_fill_", "where", "_index_put_impl_"}));
}

// Whether the host must wait for the operator's result, or for its transfer.
bool Synchronizes(const c10::OperatorHandle& op, const std::vector<at::Tensor>& tensors) {
  if (IsAnyOf(op, {"copy_"})) return tensors[0].is_cpu() || tensors[1].is_cpu();
  if (IsAnyOf(op, {"index"})) return tensors.back().scalar_type() == at::kBool;
  return op.hasTag(at::Tag::data_dependent_output) || op.hasTag(at::Tag::dynamic_output_shape);
}

// Whether the operator only allocates memory or makes a view, and so launches no kernel.
bool LaunchesNothing(const c10::OperatorHandle& op) {
  const std::vector<c10::Argument>& returns = op.schema().returns();
  return IsAnyOf(op, {"empty", "empty_strided", "resize_"}) ||
         (!returns.empty() && returns.front().alias_info() != nullptr && !Writes(returns.front()));
}

// CUDA checks an index in the kernel, where a failure cannot be recovered from.
void CallOnHost(const c10::OperatorHandle& op, c10::Stack& stack) {
  try {
    op.callBoxed(stack);
  } catch (const std::exception& error) {
    const std::string_view text = error.what();
    if (!absl::StrContains(text, "out of bounds") && !absl::StrContains(text, "out of range"))
      throw;
    failure = kAssertFailed;
    TORCH_CHECK(false, kAssertFailed);
  }
}

// One call of an operator, with the host views of its tensors.
class HostCall {
 public:
  // `graph` is null unless the call is being captured.
  HostCall(const c10::OperatorHandle& op, Graph* graph) : op_(op), graph_(graph) {}

  at::Tensor ToHost(const at::Tensor& tensor, const c10::Argument& parameter) {
    if (tensor.is_cpu()) {
      TORCH_CHECK(MayStayOnHost(op_, parameter, tensor),
                  "Expected all tensors to be on the same device, but the argument ",
                  parameter.name(), " of ", op_.schema().name(), " is on the CPU");
      return graph_ == nullptr ? tensor : tensor.clone();
    }
    tensors_.push_back(tensor);
    views_.push_back(HostView(tensor));
    if (graph_ != nullptr && Writes(parameter)) graph_->Preserve(views_.back());
    return views_.back();
  }

  c10::Stack Run(c10::Stack arguments) const {
    c10::Stack results = arguments;
    CallOnHost(op_, results);
    if (graph_ != nullptr) graph_->Add(op_, std::move(arguments), Graph::TensorsIn(results));
    for (size_t i = 0; i < tensors_.size() && op_.schema().is_mutable(); ++i) {
      FollowView(tensors_[i], views_[i]);
    }
    return results;
  }

  at::Tensor ToDevice(const at::Tensor& result) const {
    for (size_t i = 0; i < views_.size(); ++i) {
      if (result.is_same(views_[i])) return tensors_[i];
    }
    return IsAnyOf(op_, {"copy_"}) ? result : Adopt(result, tensors_);
  }

 private:
  const c10::OperatorHandle& op_;
  Graph* graph_;
  std::vector<at::Tensor> tensors_;
  std::vector<at::Tensor> views_;
};

// The kernel of every operator: it calls the CPU's on host views of the arguments.
void RunOnHost(const c10::OperatorHandle& op, c10::Stack* stack) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  c10::Stack arguments = torch::jit::pop(*stack, parameters.size());
  const bool launches = !LaunchesNothing(op);
  if (launches) CheckNoFailure();
  Graph* const graph = launches ? capturing.load() : nullptr;
  TORCH_CHECK(graph == nullptr || !Synchronizes(op, Graph::TensorsIn(arguments)),
              op.schema().name(), ": operation not permitted when stream is capturing");

  HostCall call(op, graph);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto to_host = [&](const at::Tensor& each) { return call.ToHost(each, parameters[i]); };
    arguments[i] =
        arguments[i].isDevice() ? at::Device(at::kCPU) : MapTensors(arguments[i], to_host);
  }
  for (const c10::IValue& result : call.Run(std::move(arguments))) {
    stack->push_back(
        MapTensors(result, [&](const at::Tensor& each) { return call.ToDevice(each); }));
  }
}

}  // namespace

void CheckNoFailure() {
  const char* error = failure;
  TORCH_CHECK(error == nullptr, error);
}

c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor() && value.toTensor().defined()) return change(value.toTensor());
  if (!value.isList()) return value;
  // NOLINTNEXTLINE(misc-const-correctness): a handle.
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(MapTensors(item, change));
  return list;
}

void RegisterOperators() {
  constexpr auto kKey = c10::DispatchKey::PrivateUse1;
  const auto kernel = torch::CppFunction::makeFromBoxedFunction<&RunOnHost>;
  static auto* const all = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
  all->fallback(kernel());
  static auto* const aten =
      new torch::Library(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
  // These have a kernel for all backends, which would win over the fallback and then fail.
  for (const char* name : {"copy_", "convolution", "convolution_backward"}) {
    aten->impl(name, kernel());
  }
  // A parameter may be moved between the CPU and CUDA with set_data.
  aten->impl("_has_compatible_shallow_copy_type",
             [](const at::Tensor& /*self*/, const at::Tensor& /*from*/) { return true; });
}

}  // namespace muster::stand_in
