#pragma once

#include <optional>
#include <string>

#include "CLI/CLI.hpp"
#include "core/wire/exit_codes.h"

// What the three programs' command lines share.
namespace muster {

inline void AddLogLevelOption(CLI::App& app, std::string& level) {
  app.add_option("--log-level", level, "The least severe lines to log")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

// Adds --version and parses. Returns an exit code if the program has nothing more to do.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", "muster " MUSTER_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitDone : kExitBadInput;
  }
  return std::nullopt;
}

}  // namespace muster
