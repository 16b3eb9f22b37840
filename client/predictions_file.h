#pragma once

#include <string>
#include <vector>

#include "client/cluster.h"
#include "client/kept_columns.h"
#include "core/schema.h"

namespace muster {

// Where `muster predict` puts its rows: a .csv or .parquet file, which appears whole or not at all,
// or standard output for "-".
struct PredictionsFile {
  std::string path;
  Feature target;
  KeptColumns kept;

  // Finds what would go wrong, before any work is done. It creates nothing.
  absl::Status Check(const SourceSpec& input) const;
  // Fetches a job's outputs, a part at a time, and returns the number of rows.
  absl::StatusOr<int64_t> Save(Cluster& cluster, const v1::Job& job);
};

}  // namespace muster
