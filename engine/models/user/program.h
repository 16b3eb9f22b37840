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
#include "engine/models/user/user_config.h"

// What the two formats of a user's model have in common. All of it throws as LibTorch does.
namespace muster {

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw std::invalid_argument(absl::StrCat(parts...));
}

// A parameter or a buffer.
struct ModelTensor {
  enum class Kind : uint8_t { kParameter, kBuffer, kUnsavedBuffer };

  std::vector<std::string> names;  // Several if it is tied.
  Kind kind = Kind::kParameter;
  // Each that a program computes with. They are to share their data, and the first is trained.
  std::vector<at::Tensor> handles;
};

// One of the tensors that a model returns.
struct Output {
  std::string name;  // The keys and indexes that lead to it, joined by dots. Empty if it is all.
  at::Tensor tensor;
};

inline std::string OutputName(const std::string& outer, std::string_view key) {
  return outer.empty() ? std::string(key) : absl::StrCat(outer, ".", key);
}

// A model's forward pass, in one mode.
class Program {
 public:
  struct Argument {
    std::string name;
    bool required = true;
    // If the file tells. Sizes are those of one sample, with -1 for one that may vary.
    std::optional<at::ScalarType> type;
    std::optional<std::vector<int64_t>> sizes;
  };

  virtual ~Program() = default;

  const std::vector<Argument>& arguments() const { return arguments_; }
  int64_t most_rows() const { return most_rows_; }

  // Returns the tensors that the model does, in order. An undefined input takes its default.
  virtual std::vector<Output> Run(const std::vector<at::Tensor>& inputs) = 0;
  // Called after Run and its backward pass. Leaves the buffers' new values in their handles.
  virtual void StoreBuffers() = 0;

 protected:
  std::vector<Argument> arguments_;
  int64_t most_rows_ = INT32_MAX;
};

// What a file is loaded with, and what is found in it.
struct Loading {
  enum class Mode : uint8_t { kTraining, kEvaluation, kDerivedEvaluation };

  at::Device device;
  Mode mode = Mode::kTraining;
  std::vector<ModelTensor> tensors;  // Training's file lists them, and the other must agree.
  std::set<at::ScalarType> cast;     // The parameters' types that become float32.
  // The arguments that fix a layer's mode, by their values, and those that were switched off.
  int training_flags = 0;
  int evaluation_flags = 0;
  int rewritten_flags = 0;

  // Counts an operator's constant argument if it is such a flag. Returns whether to make it false.
  // An `untracked` norm keeps no statistics, and uses the batch's in both modes.
  bool SwitchesOff(std::string_view argument, bool value, bool untracked);
  // The same for attention's rate of dropout.
  bool Zeroes(std::string_view argument, double value);

  // For training's file. A tensor that is added twice is tied.
  void Add(const std::string& name, ModelTensor::Kind kind, const at::Tensor& tensor);
  ModelTensor& Find(const std::string& name);
  at::ScalarType Cast(at::ScalarType type) const { return cast.contains(type) ? at::kFloat : type; }
};

std::unique_ptr<Program> LoadExported(std::string_view file, Loading& loading);
std::unique_ptr<Program> LoadScript(std::string_view file, Loading& loading);

struct Programs {
  std::unique_ptr<Program> training;
  std::unique_ptr<Program> evaluation;
  std::vector<ModelTensor> tensors;
  std::set<at::ScalarType> cast;
};

Programs LoadPrograms(const UserFiles& files, at::Device device, const Notify& notify);

// PyTorch's name, as in "float32".
std::string TypeName(at::ScalarType type);

}  // namespace muster
