#pragma once

#include <memory>
#include <span>
#include <string>

#include "client/sources/source.h"
#include "muster/v1/spec.pb.h"

// Records how a training source was read, so that later sources, such as test data, are read alike.
namespace muster {

// Returns the record of the options that the job gives `source`, and of its index columns.
v1::Reading ReadingOf(const Source& source);

v1::Detected ToMessage(const DetectedConventions& detected_conventions);

// Returns the conventions that were detected in a job's training source.
DetectedConventions DetectedConventionsOf(const v1::DataPart& trained);

// Opens a source with each option of `trained` that it does not set itself. If files then lack the
// `needed` columns, they are tried again without the inherited layout, such as the delimiter.
absl::StatusOr<std::unique_ptr<Source>> OpenLike(const v1::DataPart& trained, SourceSpec spec,
                                                 std::span<const std::string> needed);

}  // namespace muster
