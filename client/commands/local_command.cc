// The command that keeps a private cluster for other programs.

#include <cstdlib>
#include <iostream>
#include <string>

#include "client/commands/job_commands.h"
#include "client/terminal/event_printer.h"
#include "client/terminal/interrupts.h"
#include "client/cluster/private_cluster.h"
#include "core/base/exit_codes.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {

absl::StatusOr<int> LocalCommand(const Arguments& arguments) {
  const OnInterrupt on_interrupt([](int /*signal*/) { _Exit(kExitCancelled); });
  v1::ResourceSpec resources;
  if (arguments.threads > 0) resources.set_threads(arguments.threads);
  if (arguments.workers > 0) {
    resources.mutable_workers()->set_min(arguments.workers);
    resources.mutable_workers()->set_max(arguments.workers);
  }
  MUSTER_ASSIGN_OR_RETURN(const auto cluster, PrivateCluster::Start(arguments.verbose));
  MUSTER_RETURN_IF_ERROR(cluster->StartWorkers(resources, /*trains=*/true));
  MUSTER_RETURN_IF_ERROR(cluster->WaitForWorkers());
  const std::string& address = cluster->address();
  MUSTER_RETURN_IF_ERROR(Print((arguments.json ? Dump({{"address", address}}) : address) + "\n"));
  std::string line;
  std::getline(std::cin, line);
  return kExitDone;
}

}  // namespace muster
