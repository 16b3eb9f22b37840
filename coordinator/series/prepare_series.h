#pragma once

#include "coordinator/jobs/prepared_job.h"

namespace muster {

// Prepares series: puts them on their grids, fits their scalers, and chooses each split's windows.
// The job's kind and resolved spec must be set, and its schema too if it starts from a trained
// model. Of the spec it changes `data`, and the keys of `model` whose defaults depend on the
// series. Errors begin with the key at fault.
absl::Status PrepareSeries(const PrepareRequest& request, PreparedJob& job);

}  // namespace muster
