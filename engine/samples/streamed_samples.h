#pragma once

#include <memory>

#include "engine/samples/row_samples.h"

// Samples of a split that is too large to hold. From Seek on, a thread reads ahead of the caller,
// who must ask for them in ascending order within each pass.
namespace muster {

// The samples as they are stored, for any number of passes.
std::unique_ptr<Samples> StreamInOrder(Runs runs);

// The shards that one member owns. An index is a position in the pass's order; see Shards.
std::unique_ptr<Samples> StreamByShards(Runs runs, uint64_t seed, int64_t passes);

}  // namespace muster
