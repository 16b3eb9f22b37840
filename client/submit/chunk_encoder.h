#pragma once

#include <memory>

#include "client/sources/source.h"
#include "muster/v1/client_service.pb.h"

namespace arrow {
class Schema;
}

namespace muster {

// Turns a source's chunks into Arrow IPC. Numbers go in the narrowest type that holds a chunk's
// exactly, and a new stream begins whenever a type changes.
class ChunkEncoder {
 public:
  using Requests = std::vector<v1::IngestRequest>;

  absl::StatusOr<Requests> Encode(const Chunk& chunk);
  // Ends the stream.
  static v1::IngestRequest End();

 private:
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace muster
