#pragma once

#include <memory>
#include <optional>

#include "coordinator/storage/dataset_store.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// Ingests one upload: cuts its Arrow stream into blocks, holding one at a time. Equal rows give
// equal blocks however the upload batches them and whichever numeric types it uses. It borrows the
// store, and one thread at a time may call it.
class Ingest {
 public:
  explicit Ingest(DatasetStore& store);
  ~Ingest();

  // Consumes the upload's next request. The one that is `complete` returns the dataset; until then
  // there is none that a job could name.
  absl::StatusOr<std::optional<v1::IngestResponse>> Take(v1::IngestRequest request);

 private:
  class BlockWriter;
  std::unique_ptr<BlockWriter> writer_;
};

}  // namespace muster
