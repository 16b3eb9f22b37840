#include "engine/models/user/program/program.h"

#include <algorithm>

#include "c10/core/ScalarType.h"
#include "core/base/wording.h"
#include "engine/api/torch_guard.h"
#include "engine/models/user/program/archive.h"

namespace muster {
namespace {

std::unique_ptr<Program> Load(std::string_view key, std::string_view file, LoadContext& loading) {
  loading.training_flags = loading.evaluation_flags = 0;
  auto program = GuardTorch([&]() -> absl::StatusOr<std::unique_ptr<Program>> {
    const auto opened = GuardTorch([&]() -> absl::StatusOr<bool> {
      return Archive(ReaderOf(file)).hasRecord("constants.pkl");
    });
    if (!opened.ok()) Refuse("the file is damaged, or is not PyTorch's");
    if (*opened) return LoadScript(file, loading);
    if (IsExported(file)) return LoadExported(file, loading);
    Refuse("the file holds no program, as one from torch.save does not. Save the model with ",
           "torch.export.save or torch.jit.save.");
  });
  if (!program.ok()) Refuse(key, ": ", program.status().message());
  return *std::move(program);
}

}  // namespace

bool IsExported(std::string_view file) {
  return GuardTorch([&]() -> absl::StatusOr<bool> {
           Archive archive(ReaderOf(file));
           return archive.hasRecord("archive_format") ||
                  archive.hasRecord("serialized_exported_program.json");
         })
      .value_or(false);
}

bool LoadContext::ShouldClearModeFlag(std::string_view argument, bool value, bool untracked) {
  if (untracked ||
      (argument != "train" && argument != "training" && argument != "use_input_stats")) {
    return false;
  }
  const bool off = value && mode == Mode::kDerivedEvaluation;
  if (off) {
    ++rewritten_flags;
  } else {
    ++(value ? training_flags : evaluation_flags);
  }
  return off;
}

bool LoadContext::ShouldZeroDropout(std::string_view argument, double value) {
  return argument == "dropout_p" && value > 0 &&
         ShouldClearModeFlag("train", true, /*untracked=*/false);
}

void LoadContext::Add(const std::string& name, ModelTensor::Kind kind, const at::Tensor& tensor) {
  const auto same = [&](const ModelTensor& known) { return known.handles.front().is_same(tensor); };
  if (const auto tied = std::ranges::find_if(tensors, same); tied != tensors.end()) {
    tied->names.push_back(name);
    return;
  }
  if (tensor.is_complex() || tensor.is_quantized() || tensor.layout() != at::kStrided) {
    Refuse(Quoted(name), " is complex, quantized or sparse, which Muster cannot train");
  }
  tensors.push_back({{name}, kind, {tensor}});
  if (kind == ModelTensor::Kind::kParameter && tensor.is_floating_point() &&
      tensor.scalar_type() != at::kFloat) {
    cast.insert(tensor.scalar_type());
  }
}

ModelTensor& LoadContext::Find(const std::string& name) {
  const auto found = std::ranges::find_if(
      tensors, [&](const ModelTensor& known) { return std::ranges::count(known.names, name) > 0; });
  if (found == tensors.end()) Refuse("it has ", Quoted(name), ", which model.path lacks");
  return *found;
}

Programs LoadPrograms(const UserFiles& files, at::Device device, const Notify& notify) {
  LoadContext loading{device};
  Programs programs{.training = Load("model.path", files.program, loading)};
  for (const at::ScalarType type : loading.cast) {
    notify(absl::StrCat("the model's ", TypeName(type), " weights are cast to float32"));
  }
  if (loading.evaluation_flags > 0 && loading.training_flags == 0) {
    notify(
        "the model was saved in eval mode, so it trains without dropout and with BatchNorm "
        "frozen. If that is not meant, call train() before you save it.");
  }

  const bool derived = files.eval_program.empty();
  loading.mode = derived ? LoadContext::Mode::kDerivedEvaluation : LoadContext::Mode::kEvaluation;
  programs.evaluation = derived ? Load("model.path", files.program, loading)
                                : Load("model.eval_path", files.eval_program, loading);
  if (derived && (loading.rewritten_flags > 0 || IsExported(files.program))) {
    notify(
        "the model's file has one mode. For evaluation, its standard layers are switched to eval "
        "mode, but code that reads self.training is not; model.eval_path would be exact.");
  }
  if (loading.training_flags > 0) {
    notify("some of the model's layers stay in train mode when it is evaluated");
  }
  programs.tensors = std::move(loading.tensors);
  programs.cast = std::move(loading.cast);
  return programs;
}

std::string TypeName(at::ScalarType type) { return std::string(c10::getDtypeNames(type).first); }

}  // namespace muster
