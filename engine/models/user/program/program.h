#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ATen/core/Tensor.h"
#include "engine/api/engine_settings.h"
#include "engine/models/user/program/files.h"
#include "engine/models/user/program/reduction.h"

// A user's model as a Program: the interface that TorchScript and .pt2 files share once they are
// loaded. Everything here throws as LibTorch does.
namespace muster {

// Throws an error whose message is `parts` joined.
template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw std::invalid_argument(absl::StrCat(parts...));
}

// A parameter or a buffer.
struct ModelTensor {
  enum class Kind : uint8_t { kParameter, kBuffer, kUnsavedBuffer };

  std::vector<std::string> names;  // A tied tensor has several names.
  Kind kind = Kind::kParameter;
  // The tensor as each program holds it. UserState makes the handles share their data, and trains
  // the first.
  std::vector<at::Tensor> handles;
};

// One of the tensors that a model returns.
struct Output {
  // The keys and indexes that lead to the tensor, joined by dots. It is empty if the model returns
  // a bare tensor.
  std::string name;
  at::Tensor tensor;
  std::optional<Reduction> reduction;  // Only for a single number, and only if the file shows it.
};

inline std::string OutputName(const std::string& outer, std::string_view key) {
  return outer.empty() ? std::string(key) : absl::StrCat(outer, ".", key);
}

// A model's forward pass, in either training or evaluation mode. One thread at a time may call it.
class Program {
 public:
  // One argument of the model's forward method.
  struct Argument {
    std::string name;
    bool required = true;
    // `type` and `sizes` are set if the file records them. The sizes are those of one sample, with
    // -1 for a size that may vary. A function's are those of the whole tensor.
    std::optional<at::ScalarType> type;
    std::optional<std::vector<int64_t>> sizes;
  };

  virtual ~Program() = default;

  const std::vector<Argument>& arguments() const { return arguments_; }
  // The largest batch that the program takes.
  int64_t most_rows() const { return most_rows_; }

  // Returns the model's output tensors, in order. An undefined input takes its default.
  virtual std::vector<Output> Run(const std::vector<at::Tensor>& inputs) = 0;
  // Called after Run and its backward pass. Leaves the buffers' new values in their handles.
  virtual void StoreBuffers() = 0;

 protected:
  std::vector<Argument> arguments_;
  int64_t most_rows_ = INT32_MAX;
};

// The settings that a model's files are loaded with, and what the loader finds in them.
struct LoadContext {
  // kDerivedEvaluation loads the training file again, with its layers switched to evaluation.
  // kFunction loads a loss or a metric, whose inputs need not be batches.
  enum class Mode : uint8_t { kTraining, kEvaluation, kDerivedEvaluation, kFunction };

  at::Device device;
  Mode mode = Mode::kTraining;
  std::vector<ModelTensor> tensors;  // The training file lists them; an eval file must agree.
  std::set<at::ScalarType> cast;     // The parameters' types that become float32.
  // Counts of the mode flags, which are constant arguments that fix a layer's mode: those that say
  // training, those that say evaluation, and those that the loader switched off.
  int training_flags = 0;
  int evaluation_flags = 0;
  int rewritten_flags = 0;

  // Counts an operator's constant argument if it is a mode flag. Returns whether to make it false.
  // An `untracked` norm keeps no statistics, and uses the batch's in either mode.
  bool ShouldClearModeFlag(std::string_view argument, bool value, bool untracked);
  // Counts attention's dropout rate as a mode flag. Returns whether to make the rate zero.
  bool ShouldZeroDropout(std::string_view argument, double value);

  // Adds a tensor of the training file. A tensor that is added twice is tied.
  void Add(const std::string& name, ModelTensor::Kind kind, const at::Tensor& tensor);
  ModelTensor& Find(const std::string& name);
  at::ScalarType Cast(at::ScalarType type) const { return cast.contains(type) ? at::kFloat : type; }
};

// LoadExported takes the bytes of a .pt2 file, and LoadScript those of a TorchScript file.
std::unique_ptr<Program> LoadExported(std::string_view file, LoadContext& loading);
std::unique_ptr<Program> LoadScript(std::string_view file, LoadContext& loading);

// A user's model, loaded once for each mode, with the tensors that the two programs share.
struct Programs {
  std::unique_ptr<Program> training;
  std::unique_ptr<Program> evaluation;
  std::vector<ModelTensor> tensors;
  std::set<at::ScalarType> cast;
};

Programs LoadPrograms(const UserFiles& files, at::Device device, const Notify& notify);

// Returns PyTorch's name for `type`, as in "float32".
std::string TypeName(at::ScalarType type);

}  // namespace muster
