#pragma once

#include <string>

#include "CLI/CLI.hpp"

namespace muster {

// Returns the shell completion script for `app`'s commands and flags. `shell` is bash, zsh or fish.
// Other arguments complete as file names.
std::string CompletionScript(const CLI::App& app, const std::string& shell);

}  // namespace muster
