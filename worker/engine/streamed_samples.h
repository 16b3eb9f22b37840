#pragma once

#include <memory>

#include "worker/engine/row_samples.h"

// Samples of a split that is too large to hold. A thread reads ahead of the caller, who must ask
// for them in ascending order within each pass.
namespace muster {

// The samples of `share` as they are stored, for any number of passes.
std::unique_ptr<Samples> StreamInOrder(Runs runs, Range share);

struct LaneShare {
  uint64_t seed = 0;
  int64_t passes = 1;
  int rank = 0;
  int size = 1;
};

// The lanes that one member owns. An index is a position in the pass's order; see Lanes.
std::unique_ptr<Samples> StreamByLanes(Runs runs, const LaneShare& share);

}  // namespace muster
