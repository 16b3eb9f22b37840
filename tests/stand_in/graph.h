#pragma once

#include <utility>
#include <vector>

#include "ATen/core/dispatch/Dispatcher.h"

namespace muster::stand_in {

// The stand-in's form of a CUDA graph: operators with the very memory and host values that they
// were captured with. All its tensors are host views. One thread at a time may call it.
class Graph {
 public:
  // Notes the values of a tensor that a captured operator is about to write.
  void Preserve(const at::Tensor& view) {
    if (view.numel() > 0) originals_.emplace_back(view, view.clone());
  }

  void Add(const c10::OperatorHandle& op, c10::Stack arguments, std::vector<at::Tensor> results) {
    calls_.push_back({op, std::move(arguments), std::move(results)});
  }

  // Undoes what the operators wrote, since a real capture runs nothing.
  void EndCapture() {
    for (; !originals_.empty(); originals_.pop_back()) {
      const auto& [view, values] = originals_.back();
      if (view.sizes() == values.sizes()) view.copy_(values);
    }
  }

  void Replay() const {
    for (const Call& call : calls_) {
      c10::Stack stack = call.arguments;
      call.op.callBoxed(stack);
      const std::vector<at::Tensor> results = TensorsIn(stack);
      for (size_t i = 0; i < results.size(); ++i) {
        if (!results[i].is_same(call.results[i])) call.results[i].copy_(results[i]);
      }
    }
  }

  // Returns the defined tensors among `values`, and in their lists.
  static std::vector<at::Tensor> TensorsIn(c10::ArrayRef<c10::IValue> values) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& value : values) {
      for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
        if (item.isTensor() && item.toTensor().defined()) tensors.push_back(item.toTensor());
      }
    }
    return tensors;
  }

 private:
  struct Call {
    c10::OperatorHandle op;
    c10::Stack arguments;
    std::vector<at::Tensor> results;
  };

  std::vector<Call> calls_;
  std::vector<std::pair<at::Tensor, at::Tensor>> originals_;
};

}  // namespace muster::stand_in
