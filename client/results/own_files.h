#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "core/base/status.h"

// Tells the files that Muster has written in a results folder from a user's files of the same
// names.
namespace muster {

// The job whose events the folder holds, and the one whose model. Empty if there is none.
std::string JobOfLogs(const std::filesystem::path& folder);
std::string JobOfModel(const std::filesystem::path& folder);

// Fails if any of these files of results would take the place of one that Muster did not write.
absl::Status CheckOwnFiles(const std::filesystem::path& folder, std::span<const char* const> names);
absl::Status CheckOwnFiles(const std::filesystem::path& folder);

}  // namespace muster
