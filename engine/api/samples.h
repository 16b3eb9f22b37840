#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "core/base/range.h"
#include "core/base/status.h"
#include "core/order/batches.h"
#include "core/order/shards.h"
#include "engine/api/batch.h"

// The Samples interface: the data loader, from which training and inference take their batches.
namespace muster {

// Tells a split's reader which samples will be asked for from now on, so that it can read ahead.
struct ReadPosition {
  Range share;                 // The indexes that this member takes in each pass.
  int64_t next = share.begin;  // The first index of `share` that the present pass still needs.
  // For a split that is read by shards: the present pass, and the shards that this member owns.
  int64_t pass = 0;
  std::bitset<Shards::kShards> shards;
};

// The samples of one split, as a worker holds them. One thread at a time may call it.
class Samples {
 public:
  virtual ~Samples() = default;

  virtual int64_t size() const = 0;
  // Whether the samples are held in memory: any can be gathered at any time, and never changes.
  virtual bool held() const { return false; }

  // Fills `batch` with the samples at `indexes`. Its ids come from the data, never from `indexes`,
  // so that the ledger records what was really used.
  virtual absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) = 0;

  // How many batches a loader that works ahead would be told of beyond the next. If it is not 0,
  // the caller announces each batch after any BeginPass for it, and gathers them in that order.
  // Seek cancels those that are left.
  virtual int lookahead() const { return 0; }
  virtual absl::Status Announce(std::span<const int64_t> /*indexes*/) { return absl::OkStatus(); }

  // Called before the first Gather, and again whenever the group may have changed.
  virtual void Seek(const ReadPosition& /*position*/) {}
  // Called before a training pass's first Gather.
  virtual void BeginPass(int64_t /*pass*/) {}
  // The total seconds for which Gather has waited for data.
  virtual double waited() const { return 0; }

  // The batches that inference must keep to, if padding makes a sample's output depend on them.
  std::optional<Batches> batches;
  // An optional callback, which Inference calls for each batch that it has put through a model.
  std::function<void(int64_t rows, std::optional<double> loss, double seconds)> on_batch;
};

// Wraps a split's Samples in another implementation. Tests inject faults with it.
using SamplesDecorator = std::function<std::unique_ptr<Samples>(std::unique_ptr<Samples>)>;

}  // namespace muster
