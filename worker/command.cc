#include "worker/command.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <random>
#include <thread>

#include "CLI/CLI.hpp"
#include "core/base/limits.h"
#include "core/base/logging.h"
#include "core/base/memory.h"
#include "core/base/process.h"
#include "core/base/stop_signals.h"
#include "core/rpc/address.h"
#include "core/rpc/command_line.h"
#include "worker/agent.h"
#include "worker/devices.h"
#include "worker/search/slot_process.h"
#include "worker/supervisor.h"

namespace muster {
namespace {

constexpr int kFirstMetricsPort = 7472;
constexpr int kMetricsPorts = 28;

struct Flags {
  AgentOptions agent;
  AccessFiles access;
  bool list_devices = false;
  std::optional<int> threads;
  std::optional<int> slot;
  std::string metrics_listen;
  std::string log_level = "info";
};

std::string HostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 && name[0] != 0 ? name.data() : "worker";
}

// The addresses to try for /metrics. Without --metrics-listen, the workers of one host take
// consecutive ports.
std::vector<std::string> MetricsAddresses(const std::string& flag) {
  if (!flag.empty()) return {flag};
  std::vector<std::string> addresses;
  addresses.reserve(kMetricsPorts);
  for (int i = 0; i < kMetricsPorts; ++i) {
    addresses.push_back(absl::StrCat("127.0.0.1:", kFirstMetricsPort + i));
  }
  return addresses;
}

absl::Status RunChild(Flags flags, int restarts) {
  UseBatchScheduling();
  KeepFreedMemory();
  SetHighestOomScore();
  // The log is on standard error. Standard output has a line from Gloo at every connect, and is
  // discarded unless NCCL is asked to write there.
  const bool debugs = std::getenv("NCCL_DEBUG") != nullptr;
  dup2(debugs ? STDERR_FILENO : open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  MUSTER_RETURN_IF_ERROR(At(flags.agent.device, StartDevice(flags.agent)));
  MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Create(flags.agent));
  std::unique_ptr<MetricsEndpoint> metrics;
  if (flags.metrics_listen != "off") {
    const auto collect = [&agent, restarts] {
      std::vector<Metric> all = agent->CollectMetrics();
      all.push_back({"muster_worker_restarts_total",
                     "Times that the supervisor has replaced the worker's process.",
                     {{.value = static_cast<double>(restarts)}}});
      return all;
    };
    MUSTER_ASSIGN_OR_RETURN(
        metrics, MetricsEndpoint::Start(MetricsAddresses(flags.metrics_listen), collect));
  }
  const std::jthread serving([&](const std::stop_token& stop) {
    agent->Serve(metrics == nullptr ? "" : metrics->address(), stop);
  });
  while (!WaitForStopSignal()) {
  }
  return absl::OkStatus();
}

// Supervises the worker of one of `devices`.
int RunWorker(Flags flags, const std::vector<std::string>& devices, int index) {
  std::random_device random;
  flags.agent.supervisor = (uint64_t{random()} << 32) | random();
  flags.agent.device = devices[index];
  flags.agent.threads =
      flags.threads.value_or(std::max(1, UsableCores() / static_cast<int>(devices.size())));
  if (int port = 0; absl::SimpleAtoi(PortOf(flags.metrics_listen), &port) && port > 0) {
    flags.metrics_listen = absl::StrCat(HostOf(flags.metrics_listen), ":", port + index);
  }
  return Supervise([&flags](int restarts, const std::string& last_exit) {
    flags.agent.last_exit = last_exit;
    const absl::Status status = RunChild(flags, restarts);
    if (!status.ok()) Log().Error(status.message());
    return status.ok() ? kExitDone : kExitBadInput;
  });
}

absl::StatusOr<int> Run(Flags flags) {
  if (flags.list_devices) {
    for (const std::string& name : FindDevices(flags.agent.hooks)) std::cout << name << '\n';
    return kExitDone;
  }
  Endpoint& coordinator = flags.agent.coordinator;
  MUSTER_RETURN_IF_ERROR(At("--coordinator", CheckAddress(coordinator.address)));
  MUSTER_ASSIGN_OR_RETURN(coordinator.access, ReadCallerAccess(flags.access));
  if (flags.slot) {
    KeepFreedMemory();
    MUSTER_RETURN_IF_ERROR(RunSlotProcess(*flags.slot, flags.agent));
    _exit(kExitDone);  // A thread still reads standard input.
  }
  if (!flags.metrics_listen.empty() && flags.metrics_listen != "off") {
    Access access = coordinator.access;
    if (access.token.empty()) access.token = ReadHomeToken().value_or("");
    MUSTER_RETURN_IF_ERROR(At("--metrics-listen", CheckExposure(flags.metrics_listen, access)));
  }
  const auto devices = ResolveDevices(flags.agent.device, flags.agent.hooks);
  MUSTER_RETURN_IF_ERROR(At("--device", devices.status()));
  return RunInChildProcesses(static_cast<int>(devices->size()),
                             [&](int index) { return RunWorker(flags, *devices, index); });
}

}  // namespace

int RunWorkerCommand(int argc, char** argv, const Hooks& hooks) {
  Flags flags{
      .agent = {.coordinator = {std::string(kDefaultAddress)}, .host = HostName(), .hooks = hooks}};
  CLI::App app("Trains the jobs that a Muster coordinator assigns to it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--coordinator", flags.agent.coordinator.address, "The coordinator's HOST:PORT")
      ->envname("MUSTER_ADDRESS");
  app.add_option("--device", flags.agent.device,
                 "cpu, cuda, cuda:N, mps, or all for a worker on each GPU");
  app.add_flag("--list-devices", flags.list_devices, "Print the devices besides the CPU, and exit");
  app.add_flag("!--no-graphs", flags.agent.graphs,
               "Make plain steps on a GPU, without CUDA graphs");
  app.add_option("--threads", flags.threads,
                 "The most threads that a job may use on each worker [all cores, shared]")
      ->envname("MUSTER_THREADS")
      ->check(CLI::Range(1, kMaxThreads));
  app.add_option("--metrics-listen", flags.metrics_listen,
                 "HOST:PORT to serve /metrics on, or off [127.0.0.1, first free port from 7472]");
  app.add_option("--cache-dir", flags.agent.cache_dir, "Keeps datasets here between jobs");
  app.add_option("--cache-size", flags.agent.cache_bytes,
                 "The most that the cache holds, as in 10GB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_option(kSlotFlag, flags.slot)->group("");
  AddCallerOptions(app, flags.access);
  AddLogLevelOption(app, flags.log_level);
  if (const auto code = ParseCommandLine(app, argc, argv)) return *code;

  StartLogging(flags.log_level);
  const absl::StatusOr<int> code = Run(flags);
  if (!code.ok()) Log().Error(code.status().message());
  return code.value_or(kExitBadInput);
}

}  // namespace muster
