#pragma once

#include <memory>

#include "engine/samples/row_samples.h"

// The streaming data loaders, for a split that is too large to hold. From Seek on, a thread reads
// ahead of the caller, who must ask for samples in ascending order within each pass.
namespace muster {

// Streams the samples in their stored order, for any number of passes.
std::unique_ptr<Samples> StreamInOrder(Runs runs);

// Streams the shards that one member owns, shuffled. An index is a position in the pass's order;
// see Shards.
std::unique_ptr<Samples> StreamByShards(Runs runs, uint64_t seed, int64_t passes);

}  // namespace muster
