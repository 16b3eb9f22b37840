#pragma once

#include "coordinator/jobs/prepared_job.h"

namespace muster {

// Prepares a table: derives its splits, fits its scalers and vocabularies, and checks every row.
// The job's kind and resolved spec must be set, and its schema too if it starts from a trained
// model. Of the spec it changes only `data`. Errors begin with the key at fault.
absl::Status PrepareTable(const PrepareRequest& request, PreparedJob& job);

}  // namespace muster
