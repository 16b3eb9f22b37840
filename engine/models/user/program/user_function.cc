#include "engine/models/user/program/user_function.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/wording.h"
#include "engine/api/torch_guard.h"

namespace muster {
namespace {

// Calls `call`, and puts the name of the function before any error that it throws.
template <typename Call>
auto InFunction(const std::string& name, const Call& call) {
  auto result = GuardTorch([&]() -> absl::StatusOr<decltype(call())> { return call(); });
  if (result.ok()) return *std::move(result);
  Refuse(name == "loss" ? "the loss" : "the metric " + Quoted(name), ": ",
         result.status().message());
}

// Some operators crash on sizes that they were not exported for.
at::Tensor Fitted(const at::Tensor& given, const Program::Argument& argument, at::Device device) {
  const std::vector<int64_t> sizes = argument.sizes.value_or(std::vector<int64_t>());
  const at::Tensor tensor = given.dim() == 1 && sizes.size() == 2 ? given.unsqueeze(1) : given;
  const auto fits = [](int64_t taken, int64_t size) { return taken < 0 || taken == size; };
  if (!std::ranges::equal(sizes, tensor.sizes(), fits)) {
    Refuse("it was exported for the shape [", absl::StrJoin(sizes, ", "), "], and is given [",
           absl::StrJoin(given.sizes(), ", "), "]");
  }
  return tensor.to(device, argument.type.value_or(at::kFloat));
}

}  // namespace

UserFunction::UserFunction(const FunctionFile& file, at::Device device)
    : name_(file.name), outputs_(file.outputs), device_(device) {
  program_ = InFunction(name_, [&] {
    LoadContext loading{device, LoadContext::Mode::kFunction};
    loading.cast = {at::kHalf, at::kBFloat16};
    std::unique_ptr<Program> program = LoadExported(file.program, loading);
    for (const ModelTensor& tensor : loading.tensors) {
      const at::Tensor& handle = tensor.handles.front().requires_grad_(false);
      handle.set_data(handle.to(device, loading.Cast(handle.scalar_type())));
    }
    const size_t taken = program->arguments().size();
    if (taken != outputs_.size() && taken != outputs_.size() + 1) Refuse("its file is damaged");
    return program;
  });
}

Output UserFunction::Call(const std::vector<Output>& outputs, const at::Tensor& target) {
  return InFunction(name_, [&] {
    std::vector<at::Tensor> inputs;
    for (const std::string& name : outputs_) {
      const auto found = std::ranges::find(outputs, name, &Output::name);
      if (found == outputs.end()) Refuse("the model does not return ", Quoted(name));
      inputs.push_back(found->tensor);
    }
    // A copy, since the function may change it.
    if (inputs.size() < program_->arguments().size()) inputs.push_back(target.clone());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = Fitted(inputs[i], program_->arguments()[i], device_);
    std::vector<Output> results = program_->Run(inputs);
    program_->StoreBuffers();
    if (results.size() != 1) Refuse("it must return one tensor");
    return std::move(results.front());
  });
}

}  // namespace muster
