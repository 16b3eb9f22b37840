#pragma once

#include "coordinator/jobs/feed.h"
#include "coordinator/jobs/prepared_job.h"

namespace muster {

// Prepares a table: derives its splits, fits its scalers and vocabularies, and checks every row.
// The job's kind and resolved spec must be set, and its schema too if it starts from a trained
// model. Of the spec it changes only `data`. Errors begin with the key at fault.
absl::Status PrepareTable(const PrepareRequest& request, PreparedJob& job);

// Prepares an offered segment of a live source for a job whose plan is complete: leaves out the
// rows that belong to held-out splits, checks the others, and fills in the rest of `offer`. It adds
// to the job's notices, blobs and pins. `fetch` gives the blobs that the plan names.
absl::Status PrepareSegment(const PrepareRequest& request, const FetchBlob& fetch, int64_t first_id,
                            SegmentOffer& offer, PreparedJob& job);

}  // namespace muster
