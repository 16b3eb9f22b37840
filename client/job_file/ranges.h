#pragma once

#include <functional>
#include <vector>

#include <absl/status/statusor.h>

#include "client/job_file/key_origins.h"
#include "muster/v1/spec.pb.h"

namespace YAML {
class Node;
}

namespace muster {

// Reads a document that has just one section of a job.
using ReadSection = std::function<absl::StatusOr<v1::JobSpec>(const YAML::Node&)>;

// Finds the ranges of a search in a job's `model` and `train`, such as {log: [1e-4, 1e-1]}, and
// leaves each one's first value in its place. A choice may have any form that its key takes, so
// `read` reads the section with each in turn.
absl::StatusOr<std::vector<v1::SearchRange>> TakeRanges(const YAML::Node& root, KeyOrigins& origins,
                                                        const ReadSection& read);

}  // namespace muster
