#pragma once

#include <cstdint>

#include "core/base/hash.h"
#include "core/base/range.h"
#include "core/order/batches.h"
#include "core/order/sample_order.h"

namespace muster {

// A segment: a sealed part of a live source, placed among a job's passes and steps.
//
// A pass is its segments' samples end to end, each segment in an order of its own, and a batch may
// span segments. A segment's steps are those that it completes. Until a pass has ended, its last
// batch is held back for the next segment, so whoever knows a step also knows if it ends its pass.
struct Segment {
  int64_t pass = 0;
  int64_t pass_step = 0;     // The steps of its pass that come before its own.
  int64_t pass_samples = 0;  // The samples of all earlier passes.
  Range positions;           // Its samples' positions in the pass.
  int64_t first_step = 0;
  int64_t step_position = 0;  // Where its first step begins, which may be in an earlier segment.
  Batches batches;            // One for each of its steps.
  bool ends_pass = false;
  bool by_shards = false;  // It is too large to hold, and is shuffled as Shards describes.

  int64_t end_step() const { return first_step + batches.count(); }
  // The first step that needs none of its samples.
  int64_t spent_step() const { return end_step() + (ends_pass ? 0 : 1); }
  // The number of samples, up to its last, that none of its steps takes.
  int64_t held_back() const { return positions.end - step_position - batches.samples(); }

  // A segment that is a whole pass has the order that the same rows would have if read once.
  SampleOrder Order(bool shuffle, uint64_t seed) const {
    const int64_t key =
        positions.begin == 0 ? pass : static_cast<int64_t>(Draw(pass, positions.begin));
    return {positions.size(), shuffle, seed, key};
  }
};

}  // namespace muster
