#pragma once

#include <memory>
#include <string>

#include "client/cluster/cluster.h"
#include "client/results/folder_lock.h"

// What the subcommands of `muster` share. Each is a function of its own options struct, which
// command_line.cc fills in: a member `json` gets --json, and a member `cluster` gets --address and
// the flags that go with it. docs/commands.md describes the commands.
namespace muster {

// A command's exit code, or an error that it has not printed.
using ExitCodeOr = absl::StatusOr<int>;

// How to reach the user's cluster.
struct ClusterOptions {
  Endpoint endpoint;
  // Whether the address came from --address, rather than from the environment or the default.
  bool address_given = false;
  absl::Duration reconnect;

  Cluster Connect() const { return Cluster(endpoint, reconnect); }
};

// Checks that results can be saved in the folder `out`, and keeps other commands out of it while
// the lock lives. The lock is null if `out` is empty.
absl::StatusOr<std::unique_ptr<FolderLock>> ClaimResultsFolder(const std::string& out);

}  // namespace muster
