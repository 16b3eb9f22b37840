#pragma once

#include <memory>
#include <span>
#include <string>

#include "client/sources/source.h"
#include "muster/v1/spec.pb.h"

// How a training source was read, and how that holds for the sources that come after it.
namespace muster {

// The options that the job gives `source`, and its index columns.
v1::Reading ReadingOf(const Source& source);

v1::Detected ToMessage(const Habits& habits);

// What a job's training source was found to do.
Habits HabitsOf(const v1::DataPart& trained);

// Opens a source with each option of `trained` that it does not set itself. Files that lack the
// `needed` columns when they are cut up in that way are laid out otherwise, and are read so.
absl::StatusOr<std::unique_ptr<Source>> OpenLike(const v1::DataPart& trained, SourceSpec spec,
                                                 std::span<const std::string> needed);

}  // namespace muster
