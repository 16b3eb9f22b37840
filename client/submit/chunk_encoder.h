#pragma once

#include <memory>

#include "client/sources/source.h"
#include "muster/v1/client_service.pb.h"

namespace arrow {
class Schema;
}

namespace muster {

// The encoder of a source's chunks as Arrow IPC, in the requests of an upload. Numbers go in the
// narrowest type that holds all of a chunk's values exactly, and a new IPC stream begins whenever a
// type changes. One thread at a time may call it.
class ChunkEncoder {
 public:
  using Requests = std::vector<v1::IngestRequest>;

  absl::StatusOr<Requests> Encode(const Chunk& chunk, Range rows);
  // Returns the request that ends the IPC stream.
  static v1::IngestRequest End();

 private:
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace muster
