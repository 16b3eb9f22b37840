#pragma once

#include <cstdint>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/api/collective.h"
#include "engine/api/samples.h"

namespace muster {

// The batch sampler: it decides which samples one member of a group takes in each step, and
// announces them to a loader that works ahead. It borrows the plan and the samples. One thread at a
// time may call it.
class BatchSampler {
 public:
  struct Options {
    uint64_t seed = 0;
    bool shuffle = true;
    bool by_shards = false;
    bool reproducible = false;
  };

  // A member's part of a step's batch; see StepRequest.
  struct Slice {
    int64_t pass = 0;
    std::vector<int64_t> positions;
    std::vector<int64_t> indexes;
  };

  BatchSampler(const StepPlan& plan, Options options, Samples& samples)
      : plan_(plan), options_(options), samples_(samples), slices_(samples.lookahead() + 1) {}

  // Called for each new group, which goes on from `step`.
  void Seek(int64_t step, const Collective& group);
  // Returns the slice of the next step, which the plan must know. It is valid until the next call.
  absl::StatusOr<const Slice*> Next();

 private:
  void Fill(int64_t step, Slice& slice) const;
  // Whether this member computes `shard` or, with `reproducible`, the positions that would be in
  // it.
  bool OwnsShard(int shard) const;

  const StepPlan& plan_;
  Options options_;
  Samples& samples_;
  int rank_ = 0;
  int members_ = 1;
  // A ring of the slices of the steps from `next_` up to `filled_`.
  std::vector<Slice> slices_;
  int64_t next_ = 0;
  int64_t filled_ = 0;
};

}  // namespace muster
