#pragma once

#include "core/features.h"
#include "core/wire/block_format.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Fits scalers and sorted vocabularies on the rows of `train`, and infers the task unless `data`
// gives it: the schema's target has categories just when the task is classification. Classes come
// from the whole dataset, so that a split cannot hide a rare one.
absl::StatusOr<Schema> FitSchema(const v1::DataSpec& data, const FetchBlob& fetch,
                                 const v1::Manifest& manifest, const Split& train);

}  // namespace muster
