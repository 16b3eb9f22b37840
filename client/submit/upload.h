#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/cluster/cluster.h"
#include "client/sources/source.h"

namespace muster {

// Turns a source into a dataset on the coordinator, or finds that it is there already.
struct Upload {
  std::string key;  // Such as "data.train".
  ColumnHints hints;
  std::vector<std::string> categorical;  // As in IngestRequest.
  bool reuse = true;                     // Whether the coordinator may have seen the files before.
  std::vector<std::string> kept;         // As in Source::Start.
  std::function<absl::Status(const Chunk&)> keep;
  // Gives the place of an error that the coordinator found. A source's errors have their own.
  std::function<absl::Status(const absl::Status&)> locate;

  absl::StatusOr<v1::IngestResponse> Run(Cluster& cluster, Source& source) const;
};

}  // namespace muster
