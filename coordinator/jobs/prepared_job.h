#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "muster/v1/job.pb.h"

namespace muster {

// A job's plan, with all that must be stored or kept for it. A preparer fills in the data's part,
// PrepareJob the rest, and JobTable takes the whole.
struct PreparedJob {
  v1::JobPlan plan;
  std::vector<std::string> notices;
  std::vector<std::string> blobs;  // Those that the plan names, which are still to be stored.
  std::vector<DatasetStore::Pin> pins;
  v1::Checkpoint start;             // Empty for step 0.
  std::string resumed_job;          // The job that wrote `start`, if that is another.
  bool irreplaceable_data = false;  // As in StoredJob.
};

// What the preparers of tables and of series are given. They borrow all of it.
struct PrepareRequest {
  DatasetStore& datasets;
  const StoredDataset::Gone& gone;
  bool applies = false;  // The job applies a trained model, and does not train it.
  bool dry_run = false;  // Nothing is to be stored.
};

}  // namespace muster
