#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "core/base/status.h"

// Tells the files that Muster has written in a results folder from a user's files of the same
// names.
namespace muster {

// Returns the id of the job whose events the folder holds, or empty if there is none.
std::string JobOfLogs(const std::filesystem::path& folder);
// Returns the id of the job whose model the folder holds, or empty if there is none.
std::string JobOfModel(const std::filesystem::path& folder);

// Fails if the folder has a file of one of the `names` that Muster did not write, and so must not
// replace. Without `names`, it checks every log and model file.
absl::Status CheckOwnFiles(const std::filesystem::path& folder, std::span<const char* const> names);
absl::Status CheckOwnFiles(const std::filesystem::path& folder);

}  // namespace muster
