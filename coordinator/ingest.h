#pragma once

#include <memory>
#include <string>

#include "coordinator/blob_store.h"

namespace muster {

// Cuts one Arrow IPC stream into blocks, holding one at a time. The same rows give the same blocks
// however the stream batches them and whichever numeric types it uses.
class Ingest {
 public:
  struct Dataset {
    std::string id;
    int64_t rows = 0;
  };

  explicit Ingest(const BlobStore& blobs);
  ~Ingest();

  absl::Status Consume(std::string bytes);
  // Stores the manifest. Until then there is no dataset that a job could name.
  absl::StatusOr<Dataset> Finish();

 private:
  class Cutter;
  std::unique_ptr<Cutter> cutter_;
};

}  // namespace muster
