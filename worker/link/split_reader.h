#pragma once

#include <stop_token>

#include "engine/forecast/windows.h"
#include "engine/samples/row_samples.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/link/block_cache.h"
#include "worker/link/worker_client.h"

namespace muster {

// Reads a job's splits and blobs from the cache, or else from the coordinator. It borrows the
// client and the cache. What it returns borrows them too, and the schema that Open is given.
struct SplitReader {
  WorkerClient& client;
  BlockCache& cache;
  std::stop_token stop;
  int members = 1;  // How many share the data. A member's share is cached only if it fits.
  v1::Seat seat;    // The seat that it reads for.
  bool caches = true;

  absl::StatusOr<std::string> Blob(const std::string& digest) const;
  absl::StatusOr<v1::GetSegmentsResponse> ListSegments(v1::GetSegmentsRequest request,
                                                       const std::stop_token& until) const;

  // Opens a split of a table. A block is fetched and encoded only when its run is read.
  absl::StatusOr<Runs> Open(const v1::Split& split, const Schema& schema,
                            const Supervision& supervision) const;
  // Loads all the points of a split of series into memory.
  absl::StatusOr<SeriesPoints> LoadSeries(const v1::Split& split, const WindowSpec& spec) const;
};

}  // namespace muster
