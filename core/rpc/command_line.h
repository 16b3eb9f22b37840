#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "CLI/CLI.hpp"
#include "core/base/exit_codes.h"
#include "core/rpc/access.h"

// The command-line options that the client, the coordinator and the worker share.
namespace muster {

inline void AddLogLevelOption(CLI::App& app, std::string& level) {
  app.add_option("--log-level", level, "The least severe lines to log")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

inline CLI::Option* AddPathOption(CLI::App& app, const char* name, std::string& path,
                                  const char* description) {
  return app.add_option(name, path, description)
      ->type_name("FILE")
      ->check([](const std::string& given) { return given.empty() ? "the path is empty" : ""; });
}

inline CLI::Option* AddTokenOption(CLI::App& app, AccessFiles& files) {
  return AddPathOption(
      app, "--token-file", files.token,
      "Holds the cluster's token [MUSTER_TOKEN, MUSTER_TOKEN_FILE, or ~/.muster/token]");
}

// Adds the token and TLS options of a client or a worker. Environment variables give what the flags
// do not.
inline void AddCallerOptions(CLI::App& app, AccessFiles& files) {
  const auto add = [&app](const char* name, std::string& path, const char* setting,
                          const char* description) {
    AddPathOption(app, name, path, absl::StrCat(description, " [", setting, "]").c_str())
        ->default_str("");
    if (const char* value = std::getenv(setting)) path = value;
  };
  AddTokenOption(app, files);
  add("--tls-ca", files.tls_ca, "MUSTER_TLS_CA", "Use TLS, and trust this CA's certificates");
  add("--tls-cert", files.tls_cert, "MUSTER_TLS_CERT", "A certificate to show, for mutual TLS");
  add("--tls-key", files.tls_key, "MUSTER_TLS_KEY", "Its private key");
  app.add_flag("--insecure", files.insecure, "Allow a network without TLS, or without a token")
      ->envname("MUSTER_INSECURE");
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
