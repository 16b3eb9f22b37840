#pragma once

#include <algorithm>
#include <string_view>

#include "muster/v1/job.pb.h"

// Arithmetic on time accounts. `Parts` is a message that divides a time into named parts:
// StageSeconds or StepSeconds.
namespace muster {

// Calls `visit(name, seconds)` on each part that is not absent, in order.
template <typename Parts, typename Visit>
void ForEachPart(const Parts& parts, const Visit& visit) {
  for (int i = 0; i < Parts::descriptor()->field_count(); ++i) {
    const auto* field = Parts::descriptor()->field(i);
    if (field->has_presence() && !Parts::GetReflection()->HasField(parts, field)) continue;
    visit(std::string_view(field->name()), Parts::GetReflection()->GetDouble(parts, field));
  }
}

template <typename Parts>
double SumOfParts(const Parts& parts) {
  double sum = 0;
  ForEachPart(parts, [&sum](std::string_view /*name*/, double seconds) { sum += seconds; });
  return sum;
}

// Adds `factor` times each of `parts` to `sums`.
template <typename Parts>
void AddParts(const Parts& parts, double factor, Parts& sums) {
  const auto* reflection = Parts::GetReflection();
  for (int i = 0; i < Parts::descriptor()->field_count(); ++i) {
    const auto* field = Parts::descriptor()->field(i);
    const double more = factor * reflection->GetDouble(parts, field);
    reflection->SetDouble(&sums, field, std::max(0.0, reflection->GetDouble(sums, field) + more));
  }
}

// Adds `account` to `sum` if `sign` is 1, and subtracts it if `sign` is -1.
inline void AddAccount(const v1::WorkerAccount& account, int sign, v1::WorkerAccount& sum) {
  sum.set_steps(sum.steps() + sign * account.steps());
  sum.set_samples(sum.samples() + sign * account.samples());
  sum.set_checkpoint_cpu_seconds(sum.checkpoint_cpu_seconds() +
                                 sign * account.checkpoint_cpu_seconds());
  if (account.has_gradient_bytes()) {
    sum.set_gradient_bytes(sum.gradient_bytes() + sign * account.gradient_bytes());
    sum.set_low_rank_bytes(sum.low_rank_bytes() + sign * account.low_rank_bytes());
  }
  AddParts(account.parts(), sign, *sum.mutable_parts());
  sum.set_seconds(SumOfParts(sum.parts()));
}

// Counts one write in `use`.
inline void AddWrite(size_t bytes, double seconds, v1::StorageUse& use) {
  use.set_writes(use.writes() + 1);
  use.set_bytes(use.bytes() + static_cast<int64_t>(bytes));
  use.set_seconds(use.seconds() + seconds);
  use.set_slowest_seconds(std::max(use.slowest_seconds(), seconds));
}

}  // namespace muster
