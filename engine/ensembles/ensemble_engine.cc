#include "engine/ensembles/ensemble_engine.h"

#include <string>

#include <absl/strings/str_cat.h>

#include "core/base/status.h"

namespace muster {
namespace {

std::string MemberPrefix(size_t member) { return absl::StrCat("members.", member, "."); }

}  // namespace

Tensors TakeMember(size_t member, std::span<const NamedTensor>& rest) {
  const std::string prefix = MemberPrefix(member);
  Tensors own;
  for (; !rest.empty() && rest.front().name.starts_with(prefix); rest = rest.subspan(1))
    own.emplace_back(rest.front()).name.erase(0, prefix.size());
  return own;
}

absl::Status EnsembleEngine::Predict(const Batch& batch, std::vector<float>& outputs) {
  outputs.clear();
  for (size_t member = 0; member < members_.size(); ++member) {
    if (weights_[member] == 0) continue;
    MUSTER_RETURN_IF_ERROR(members_[member]->Predict(batch, part_));
    outputs.resize(part_.size());
    const auto weight = static_cast<float>(weights_[member]);
    for (size_t i = 0; i < part_.size(); ++i) outputs[i] += weight * part_[i];
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensors> EnsembleEngine::Export(Slot slot) const {
  Tensors all;
  for (size_t member = 0; member < members_.size(); ++member) {
    MUSTER_ASSIGN_OR_RETURN(Tensors own, members_[member]->Export(slot));
    for (NamedTensor& tensor : own)
      all.emplace_back(std::move(tensor)).name.insert(0, MemberPrefix(member));
  }
  return all;
}

absl::Status EnsembleEngine::Import(Slot slot, const Tensors& tensors) {
  std::span<const NamedTensor> rest = tensors;
  for (size_t member = 0; member < members_.size(); ++member)
    MUSTER_RETURN_IF_ERROR(members_[member]->Import(slot, TakeMember(member, rest)));
  return absl::OkStatus();
}

}  // namespace muster
