#pragma once

#include <memory>
#include <string>

#include "client/cluster/cluster.h"
#include "client/predict/prediction_rows.h"

namespace muster {

// Where `muster predict` puts its rows: a .csv or .parquet file, which appears whole or not at all,
// or standard output for "-".
struct PredictionsFile {
  std::string path;
  std::unique_ptr<PredictionRows> rows;

  // Finds what would go wrong, before any work is done. It creates nothing.
  absl::Status Check(const SourceSpec& input) const;
  // Fetches a job's outputs, a part at a time, and returns the number of rows.
  absl::StatusOr<int64_t> Save(Cluster& cluster, const v1::Job& job) const;
};

}  // namespace muster
