#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "engine/api/collective.h"
#include "engine/api/exchange_config.h"

// Gradient compression, as a layer over a group.
namespace muster {

// What a member has given to sums of gradients that were not compressed.
struct ExchangedBytes {
  int64_t exact = 0;
  int64_t at_low_rank = 0;  // What a low-rank exchange would have sent in their place.
  int64_t other = 0;        // Rows of embeddings, and all else that no exchange compresses.
};

// Returns a group that sums gradients over `group` as `config` says, and all else exactly. It holds
// this member's carried error, so a new group starts without any. `step` gives the steps done. It
// borrows `group` and `bytes`, to which it adds.
std::unique_ptr<Collective> MakeExchange(Collective& group, const ExchangeConfig& config,
                                         std::function<int64_t()> step, ExchangedBytes& bytes);

}  // namespace muster
