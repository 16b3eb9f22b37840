#include "client/commands/local_command.h"

#include <cstdlib>
#include <iostream>
#include <string>

#include "client/cluster/private_cluster.h"
#include "client/terminal/event_printer.h"
#include "client/terminal/interrupts.h"
#include "core/base/exit_codes.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {

ExitCodeOr LocalCommand(const LocalOptions& options) {
  const OnInterrupt on_interrupt([](int /*signal*/) { _Exit(kExitCancelled); });
  v1::ResourceSpec resources;
  if (options.threads > 0) resources.set_threads(options.threads);
  if (options.workers > 0) {
    resources.mutable_workers()->set_min(options.workers);
    resources.mutable_workers()->set_max(options.workers);
  }
  MUSTER_ASSIGN_OR_RETURN(const auto cluster, PrivateCluster::Start(options.verbose));
  MUSTER_RETURN_IF_ERROR(cluster->StartWorkers(resources, /*trains=*/true));
  MUSTER_RETURN_IF_ERROR(cluster->WaitForWorkers());
  const std::string& address = cluster->address();
  MUSTER_RETURN_IF_ERROR(Print((options.json ? Dump({{"address", address}}) : address) + "\n"));
  std::string line;
  std::getline(std::cin, line);
  return kExitDone;
}

}  // namespace muster
