#pragma once

#include <memory>
#include <optional>

#include "coordinator/storage/dataset_store.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// Cuts one upload into blocks, holding one at a time. The same rows give the same blocks however
// the upload batches them and whichever numeric types it uses.
class Ingest {
 public:
  explicit Ingest(DatasetStore& store);
  ~Ingest();

  // Returns the dataset after the request that is `complete`. Until then there is none that a job
  // could name.
  absl::StatusOr<std::optional<v1::IngestResponse>> Take(v1::IngestRequest request);

 private:
  class Cutter;
  std::unique_ptr<Cutter> cutter_;
};

}  // namespace muster
