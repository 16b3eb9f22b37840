#pragma once

#include <memory>
#include <string>

#include "client/cluster/cluster.h"
#include "client/predict/prediction_rows.h"

namespace muster {

// The output of `muster predict`: a .csv or .parquet file, which appears whole or not at all, or
// standard output for "-".
struct PredictionsFile {
  std::string path;
  std::unique_ptr<PredictionRows> rows;

  // Fails if the output could not be written, or would replace `input` or a file that holds no
  // predictions. It creates nothing, so it can be called before the job is submitted.
  absl::Status Check(const SourceSpec& input) const;
  // Downloads a job's outputs a part at a time, writes them, and returns the number of rows.
  absl::StatusOr<int64_t> Save(Cluster& cluster, const v1::Job& job) const;
};

}  // namespace muster
