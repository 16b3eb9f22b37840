#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "client/commands/job_commands.h"
#include "client/commands/completion.h"
#include "core/base/limits.h"
#include "core/rpc/address.h"
#include "core/rpc/command_line.h"
#include "core/base/wording.h"

namespace muster {
namespace {

constexpr const char* kSourceHelp = "Files or globs, - for standard input, or a map in YAML";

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
    AddVerbose(run);

    CLI::App& submit =
        AddSubmitting("submit", "Send a job to the cluster and follow it", SubmitCommand);
    AddAddress(submit);
    AddDetach(submit);

    Add("inspect", "Show how a source is read", InspectCommand)
        .add_option("SOURCE", arguments_.data, kSourceHelp)
        ->required();
    CLI::App& evaluate = AddApplying("evaluate", "Score a model on a source", EvaluateCommand);
    AddOut(evaluate)->description("Where to save the logs and the report");
    evaluate
        .add_option("--last", arguments_.last, "Backtest only the last N points of each series")
        ->type_name("N");
    evaluate.add_option("--after", arguments_.after, "Backtest only the points after this time")
        ->type_name("DATE")
        ->excludes("--last");
    evaluate
        .add_option("--stride", arguments_.stride,
                    "Points from one forecast to the next [the prediction length]")
        ->type_name("N");
    CLI::App& predict = AddApplying(
        "predict", "Write a prediction for each row of a source, or a forecast for each series",
        PredictCommand);
    predict
        .add_option("-o,--out", arguments_.out_file,
                    "A .csv or .parquet file, or - for standard output")
        ->type_name("FILE")
        ->required();
    predict.add_option("--keep", arguments_.keep, "Columns of the source to copy into the output")
        ->type_name("COLUMN,...")
        ->delimiter(',');

    CLI::App& explain =
        Add("explain", "Show where a job's time went, and what to change", ExplainCommand);
    AddJobOrFolder(explain, "JOB");
    AddAddress(explain);

    AddAddress(Add("list", "List the cluster's jobs", ListCommand));
    AddForJob("status", "Show where a job stands", StatusCommand);
    CLI::App& logs = AddForJob("logs", "Print a job's events", LogsCommand);
    logs.add_flag("-f,--follow", arguments_.follow, "Go on until the job ends");
    AddOut(logs);
    AddForJob("wait", "Wait for a job to end, and exit with its code", WaitCommand);
    AddForJob("cancel", "Stop a queued or running job, with a checkpoint", CancelCommand);
    CLI::App& resume =
        AddForJob("resume", "Continue or extend a job from its checkpoint", ResumeCommand);
    AddSet(resume, "Change a key, as in train.epochs=50 or resources.workers=2");
    AddDetach(resume);
    CLI::App& remove =
        Add("rm", "Forget jobs that have ended, and free their space", RemoveCommand);
    remove.add_option("ID", arguments_.job_ids, "The jobs' ids, or unique prefixes of them")
        ->required();
    AddAddress(remove);
    AddOut(AddForJob("download", "Save a finished job's results", DownloadCommand))->required();
    CLI::App& workers = Add("workers", "List the cluster's workers", WorkersCommand);
    workers.add_flag("-w,--watch", arguments_.watch, "Show them again each second, until Ctrl-C");
    AddAddress(workers);
    CLI::App& local = Add(
        "local", "Keep a private cluster until standard input ends or gives a line", LocalCommand);
    local.add_option("--workers", arguments_.workers, "How many [one for each GPU, or one]")
        ->check(CLI::Range(1, kMaxWorkers));
    local.add_option("--threads", arguments_.threads, "Of each worker [all cores, shared]")
        ->check(CLI::Range(1, kMaxThreads));
    AddVerbose(local);
    Add("completion", "Print a script that completes commands and flags", nullptr)
        .add_option("SHELL", shell_, "The shell")
        ->check(CLI::IsMember({"bash", "zsh", "fish"}))
        ->required();
  }

  int Run(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names_, argv[1]) == 0) {
      std::cerr << "muster: unknown command \"" << Printable(argv[1]) << '"'
                << Suggest(argv[1], names_) << '\n';
      return kExitBadInput;
    }
    if (const auto code = ParseCommandLine(app_, argc, argv)) return *code;
    if (!shell_.empty()) {
      std::cout << CompletionScript(app_, shell_);
      return kExitDone;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kExitBadInput;
    }
    std::string& address = arguments_.cluster.address;
    arguments_.address_given = !address.empty();
    if (const char* setting = std::getenv("MUSTER_ADDRESS"); address.empty()) {
      address = setting != nullptr && *setting != 0 ? setting : kDefaultAddress;
    }
    if (app_.get_subcommands().front()->get_option_no_throw("--address") != nullptr) {
      arguments_.access = access_;
    }
    return Execute(command_, arguments_);
  }

 private:
  void AddJson(CLI::App& app) { app.add_flag("--json", arguments_.json, "Print JSON Lines"); }

  void AddAddress(CLI::App& app) {
    app.add_option(
        "--address", arguments_.cluster.address,
        absl::StrCat("The coordinator's HOST:PORT [MUSTER_ADDRESS, or ", kDefaultAddress, "]"));
    app.add_option("--reconnect", arguments_.reconnect_seconds,
                   "How long to wait for a coordinator that goes away [60]")
        ->type_name("SECONDS")
        ->check(CLI::NonNegativeNumber);
    AddCallerOptions(app, access_);
  }

  void AddJobOrFolder(CLI::App& app, const char* name) {
    app.add_option(name, arguments_.model,
                   "A job's id, or a results folder, which needs no cluster")
        ->required();
  }

  void AddDetach(CLI::App& app) {
    app.add_flag("-d,--detach", arguments_.detach, "Return once the job is queued")
        ->excludes(AddOut(app));
  }

  void AddVerbose(CLI::App& app) {
    app.add_flag("-v,--verbose", arguments_.verbose, "Show the private cluster's logs");
  }

  void AddSet(CLI::App& app, const char* description) {
    app.add_option("--set", arguments_.overrides, description)
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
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
    AddSet(app, "Override a key of the job file, as in train.epochs=5");
    app.add_flag("--dry-run", arguments_.dry_run,
                 "Read the data and print the resolved job, without training");
    app.add_flag("--resume", arguments_.resume, "Go on from the checkpoint in --out")
        ->excludes("--dry-run");
    return app;
  }

  CLI::App& AddApplying(const char* name, const char* description, Command command) {
    CLI::App& app = Add(name, description, command);
    AddJobOrFolder(app, "MODEL");
    app.add_option("--data", arguments_.data, kSourceHelp)->type_name("SOURCE");
    app.add_option("--history", arguments_.history, "The series that --data continues")
        ->type_name("SOURCE");
    AddSet(app,
           "Set name, data.labels, model.paths, model.quantiles, resources or log, as in "
           "resources.workers=2");
    AddAddress(app);
    AddVerbose(app);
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
  AccessFiles access_;
  std::string shell_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): CLI11's set-up.
  // gRPC would note a failed handshake, which the command explains itself.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
  return muster::CommandLine().Run(argc, argv);
}
