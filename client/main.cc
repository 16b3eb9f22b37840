#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/commands.h"
#include "core/wire/address.h"
#include "core/wire/command_line.h"
#include "core/wording.h"

namespace muster {
namespace {

// Declares the commands, and notes which is chosen and with what.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.footer(
        "Exit codes: 0 done, 1 the job failed, 2 bad usage or input, 3 the cluster is "
        "unreachable or refused, 4 cancelled.");
    AddJson(app_);
    AddAddress(app_);

    CLI::App& run =
        AddSubmitting("run", "Train a job on a private cluster on this machine", RunCommand);
    AddOut(run)->description("Where to save the results [muster-results/ID]");
    run.add_flag("-v,--verbose", arguments_.verbose, "Show the coordinator's and workers' logs");

    CLI::App& submit =
        AddSubmitting("submit", "Send a job to the cluster and follow it", SubmitCommand);
    AddAddress(submit);
    submit.add_flag("-d,--detach", arguments_.detach, "Return once the job is queued")
        ->excludes(AddOut(submit));

    AddAddress(Add("list", "List the cluster's jobs", ListCommand));
    AddForJob("status", "Show where a job stands", StatusCommand);
    CLI::App& logs = AddForJob("logs", "Print a job's events", LogsCommand);
    logs.add_flag("-f,--follow", arguments_.follow, "Go on until the job ends");
    AddOut(logs);
    AddForJob("wait", "Wait for a job to end, and exit with its code", WaitCommand);
    AddForJob("cancel", "Stop a queued or running job", CancelCommand);
    AddOut(AddForJob("download", "Save a finished job's results", DownloadCommand))->required();
    AddAddress(Add("workers", "List the cluster's workers", WorkersCommand));
  }

  int Run(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names_, argv[1]) == 0) {
      std::cerr << "muster: unknown command \"" << Printable(argv[1]) << '"'
                << Suggest(argv[1], names_) << '\n';
      return kExitBadInput;
    }
    if (const auto code = ParseCommandLine(app_, argc, argv)) return *code;
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kExitBadInput;
    }
    if (const char* address = std::getenv("MUSTER_ADDRESS"); arguments_.address.empty()) {
      arguments_.address = address != nullptr && *address != 0 ? address : kDefaultAddress;
    }
    return Execute(command_, arguments_);
  }

 private:
  void AddJson(CLI::App& app) { app.add_flag("--json", arguments_.json, "Print JSON Lines"); }

  void AddAddress(CLI::App& app) {
    app.add_option(
        "--address", arguments_.address,
        absl::StrCat("The coordinator's HOST:PORT [MUSTER_ADDRESS, or ", kDefaultAddress, "]"));
  }

  CLI::Option* AddOut(CLI::App& app) {
    return app.add_option("-o,--out", arguments_.out, "Where to save the results")
        ->type_name("DIR")
        ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  }

  CLI::App& Add(const char* name, const char* description, Command command) {
    CLI::App& app = *app_.add_subcommand(name, description);
    names_.emplace_back(name);
    app.callback([this, command] { command_ = command; });
    AddJson(app);
    return app;
  }

  CLI::App& AddSubmitting(const char* name, const char* description, Command command) {
    CLI::App& app = Add(name, description, command);
    app.add_option("JOB", arguments_.job_file, "The job file, in YAML")->required();
    app.add_option("--set", arguments_.overrides,
                   "Override a key of the job file, as in train.epochs=5")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    app.add_flag("--dry-run", arguments_.dry_run,
                 "Read the data and print the resolved job, without training");
    return app;
  }

  CLI::App& AddForJob(const char* name, const char* description, Command command) {
    CLI::App& app = Add(name, description, command);
    app.add_option("ID", arguments_.job_id, "The job's id, or a unique prefix of it")->required();
    AddAddress(app);
    return app;
  }

  CLI::App app_{"Trains Torch models on a cluster, with every sample once per epoch.", "muster"};
  std::vector<std::string> names_;
  Arguments arguments_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): CLI11's set-up.
  return muster::CommandLine().Run(argc, argv);
}
