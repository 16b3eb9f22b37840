#pragma once

#include <string>

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// A resolved spec in the form of a job file.

namespace muster {

inline constexpr const char* kBestYamlStart = "# The best trial of a search";

// `spec` as JSON, with the keys that a job file has, and with each range in its place.
Json AsJobFile(const v1::JobSpec& spec);

// Scalars and lists are written as JSON, which YAML takes as it is.
std::string AsYaml(const Json& job);

// The job file that trains a search's best trial alone. `located` is as in JobFile, or empty if the
// search's own job file is not at hand.
std::string BestYaml(const v1::SearchResult& search, const Json& located);

}  // namespace muster
