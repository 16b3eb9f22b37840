#pragma once

#include <string>

#include "CLI/CLI.hpp"

namespace muster {

// A script that completes `app`'s commands and flags in `shell`: bash, zsh or fish. Anything else
// completes as a file's name.
std::string CompletionScript(const CLI::App& app, const std::string& shell);

}  // namespace muster
