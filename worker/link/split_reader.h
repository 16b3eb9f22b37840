#pragma once

#include <stop_token>

#include "engine/forecast/windows.h"
#include "engine/samples/row_samples.h"
#include "muster/v1/data.pb.h"
#include "worker/link/block_cache.h"
#include "worker/link/worker_client.h"

namespace muster {

// Gets a job's data from the cache, or else from the coordinator. What it returns borrows what it
// was given.
struct SplitReader {
  WorkerClient& client;
  BlockCache& cache;
  std::stop_token stop;
  int members = 1;

  absl::StatusOr<std::string> Blob(const std::string& digest) const;
  // A block is fetched and encoded only when its run is read.
  absl::StatusOr<Runs> Open(const v1::Split& split, const Schema& schema,
                            const Supervision& supervision) const;
  absl::StatusOr<SeriesPoints> LoadSeries(const v1::Split& split, const WindowSpec& spec) const;
};

}  // namespace muster
