#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cluster/cluster.h"
#include "client/sources/source.h"

namespace muster {

// The upload of one source: it turns the source into a dataset on the coordinator, or finds that
// the dataset is there already.
struct Upload {
  std::string key;  // Such as "data.train".
  ColumnHints hints;
  // Columns for which too many distinct texts end the upload at once.
  std::vector<std::string> categorical;
  bool reuse = true;              // Whether to ask if the coordinator has these files already.
  std::vector<std::string> kept;  // Columns whose cells each chunk brings to `keep`.
  std::function<absl::Status(const Chunk&)> keep;
  // Adds the location to an error that the coordinator found. A source's errors have their own.
  std::function<absl::Status(const absl::Status&)> locate;

  bool quiet = false;  // Whether to show no progress.
  std::stop_token stop;

  absl::StatusOr<v1::IngestResponse> Run(Cluster& cluster, Source& source) const;
};

// The requests that begin and complete an upload. The last has what the source has shown so far.
v1::IngestRequest FirstRequest(const std::vector<std::string>& categorical);
v1::IngestRequest LastRequestOf(const Source& source);

}  // namespace muster
