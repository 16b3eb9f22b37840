#include "report/findings.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "absl/strings/str_format.h"
#include "core/base/device_names.h"
#include "core/base/wording.h"
#include "report/format.h"

namespace muster {
namespace {

using Account = v1::WorkerAccount;
using Found = std::optional<Finding>;

// A cost of less than this is not worth anybody's attention.
constexpr double kLeastSeconds = 0.5;

bool Matters(double seconds, double share, double whole) {
  return seconds >= kLeastSeconds && seconds >= share * whole;
}

// "3.2 s (41% of its training)"
std::string PartOf(double seconds, const Account& account) {
  return absl::StrCat(DurationText(seconds), " (", Share(seconds, account.seconds()),
                      " of its training)");
}

// The account for which `of` is greatest. It is an empty account if the job has none.
template <typename Of>
const Account& WithMost(const JobHistory& history, const Of& of) {
  const auto& accounts = history.finished.accounts();
  return accounts.empty() ? Account::default_instance()
                          : *std::ranges::max_element(accounts, {}, of);
}

const Account& WithMost(const JobHistory& history, double (v1::StepSeconds::*part)() const) {
  return WithMost(history, [part](const Account& account) { return (account.parts().*part)(); });
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Found SlowSource(const JobHistory& history) {
  const Account& starved = WithMost(history, &v1::StepSeconds::source_wait);
  const double waited = starved.parts().source_wait();
  if (!Matters(waited, 0.25, starved.seconds())) return {};
  return Finding{
      "slow_source", waited, "",
      absl::StrCat("The source is slow: ", starved.worker(),
                   " waited for the client to read data.train for ", PartOf(waited, starved), "."),
      "Speed the source up (for a DataLoader, raise num_workers), keep Python inside job.epochs() "
      "or job.wait(), or if its rows never change, set data.read: once."};
}

Found InputBound(const JobHistory& history) {
  const Account& starved = WithMost(history, &v1::StepSeconds::data_wait);
  if (const double waited = starved.parts().data_wait(); Matters(waited, 0.25, starved.seconds())) {
    return Finding{
        "input_bound", waited, starved.worker(),
        absl::StrCat("The job is input-bound: ", starved.worker(), " waited for data for ",
                     PartOf(waited, starved), "."),
        "Give the workers a --cache-dir that holds their share, a faster link to the "
        "coordinator, or more cores to read ahead and decode images on (resources.threads)."};
  }
  // On a CPU, making batches is work like any other. It leaves an accelerator idle.
  const Account& busy = WithMost(history, &v1::StepSeconds::batching);
  const double batching = busy.parts().batching();
  if (!IsAccelerator(history.started.device()) || !Matters(batching, 0.5, busy.seconds()))
    return {};
  return Finding{
      "input_bound", batching, busy.worker(),
      absl::StrCat("The job is input-bound: ", busy.worker(), " made batches on the host for ",
                   PartOf(batching, busy), "."),
      "Drop columns or lags that the model does not need, or try resources.device: auto."};
}

// Returns the advice to compress gradients, if their bytes are what an exchange waits for.
std::optional<std::string> CompressionAdvice(const Account& account) {
  // What an all-reduce takes whatever its size, and the rate at which a core passes over memory.
  constexpr double kLatency = 0.0003;
  constexpr double kBytesPerSecond = 25e9;
  const auto bytes = static_cast<double>(account.gradient_bytes());
  const double calls = kLatency * static_cast<double>(account.steps());
  const double sending = account.parts().all_reduce() - calls;
  if (bytes == 0 || sending < 10 * calls) return std::nullopt;
  // Each takes one more call, and makes passes over the gradients.
  const auto gain = [&](double share, double passes) {
    const double saved = sending * (1 - share) - calls - passes * bytes / kBytesPerSecond;
    return account.seconds() / (account.seconds() - saved);
  };
  const double rounded = gain(0.5, 4);
  const double low_rank = gain(static_cast<double>(account.low_rank_bytes()) / bytes, 8);
  if (std::max(rounded, low_rank) < 1.2) return std::nullopt;
  const std::string link = absl::StrCat("The network is the limit: it carries ",
                                        ByteSize(bytes / sending), " a second. ");
  // Rounding changes the result less, so a low rank must gain clearly more.
  if (rounded >= 1.2 && low_rank < 1.2 * rounded) {
    return absl::StrFormat(
        "%sSet train.exchange: bf16, which should make training %.1f times as fast.", link,
        rounded);
  }
  return absl::StrFormat(
      "%sSet train.exchange: low_rank, which should make training %.1f times as fast after its "
      "warm-up%s.",
      link, low_rank,
      rounded < 1.2
          ? ""
          : absl::StrFormat(", or bf16, which changes the result less, for %.1f times", rounded));
}

Found AllReduceBound(const JobHistory& history) {
  const Account& longest = WithMost(history, &Account::seconds);
  const double seconds = longest.parts().all_reduce();
  if (!Matters(seconds, 1.0 / 3, longest.seconds())) return {};
  const auto each = [&](double all) {
    return BriefTime(all / static_cast<double>(longest.steps()));
  };
  return Finding{
      "all_reduce_bound", seconds, "",
      absl::StrCat("The job is all-reduce-bound: exchanging gradients took ", DurationText(seconds),
                   ", which is ", each(seconds), " of a step's ", each(longest.seconds()), "."),
      CompressionAdvice(longest).value_or(
          "Use fewer workers (resources.workers: auto finds how many pay), or raise "
          "train.batch_size.")};
}

// Waits for data and checkpoints hold the others up too, but have findings of their own.
double WorkPerSample(const Account& account) {
  const v1::StepSeconds& parts = account.parts();
  const double work = parts.batching() + parts.forward() + parts.backward() + parts.device() +
                      parts.optimizer() + parts.other();
  return account.samples() == 0 ? 0 : work / static_cast<double>(account.samples());
}

Found SlowWorker(const JobHistory& history) {
  const Account& waiter = WithMost(history, &v1::StepSeconds::peer_wait);
  const double waited = waiter.parts().peer_wait();
  if (!Matters(waited, 0.2, waiter.seconds())) return {};
  // A worker that hardly took part is not the cause.
  const Account& slow = WithMost(history, [&](const Account& account) {
    return account.seconds() < waited ? 0 : WorkPerSample(account);
  });
  std::vector<double> others;
  for (const Account& account : history.finished.accounts()) {
    if (&account != &slow && account.samples() > 0) others.push_back(WorkPerSample(account));
  }
  if (others.empty() || &slow == &waiter) return {};
  const double ratio = WorkPerSample(slow) / Median(others);
  if (ratio < 1.5) return {};
  return Finding{
      "slow_worker", waited, slow.worker(),
      absl::StrFormat("Worker %s is slow: it needs %.1f times as long for a sample as the "
                      "others, and %s waited for %s.",
                      slow.worker(), ratio, waiter.worker(), PartOf(waited, waiter)),
      "Look for other load, fewer threads or throttling on its machine, or stop it."};
}

std::optional<double> StepAloneOn(const JobHistory& history, std::string_view device) {
  for (const v1::Timing& timing : history.placed.timings()) {
    if (timing.device() == device && timing.workers() == 1) return timing.step_seconds();
  }
  return std::nullopt;
}

Found SlowerThanCpu(const JobHistory& history) {
  const std::string& device = history.started.device();
  const std::optional<double> on_device = StepAloneOn(history, device);
  const std::optional<double> on_cpu = StepAloneOn(history, kCpu);
  if (!on_device || !on_cpu) return {};
  const double fit = history.finished.seconds().fit();
  const double lost = fit * (1 - *on_cpu / *on_device);
  if (!Matters(lost, 1.0 / 3, fit)) return {};
  return Finding{
      "small_model", lost, "",
      absl::StrCat("The model is too small for ", device, ": a step takes ", BriefTime(*on_device),
                   " there, and ", BriefTime(*on_cpu), " on the cpu."),
      "Set resources.device to auto or cpu."};
}

Found IdleGpu(const JobHistory& history) {
  double seconds = 0;
  double busy = 0;
  for (const auto& [key, use] : history.device_use) {
    if (key.first != v1::STAGE_FIT || !use.gpu_percent) continue;
    seconds += use.seconds;
    busy += use.seconds * *use.gpu_percent / 100;
  }
  // The driver averages over up to a second, so a shorter job may not show at all.
  const double fit = history.finished.seconds().fit();
  if (fit < 3 || seconds == 0 || busy > 0.3 * seconds) return {};
  return Finding{
      "small_model", fit * (1 - busy / seconds), "",
      absl::StrCat("The model is too small for ", history.started.device(),
                   ": the GPU was busy for ", Share(busy, seconds), " of training."),
      "Raise train.batch_size, or leave the GPU to a larger job with resources.device: cpu."};
}

Found LongValidation(const JobHistory& history) {
  const v1::StageSeconds& seconds = history.finished.seconds();
  if (history.finished.epochs() < 2 || !Matters(seconds.validate(), 1, seconds.fit())) return {};
  return Finding{
      "validation", seconds.validate(), "",
      absl::StrCat("Validation took longer than training: ", DurationText(seconds.validate()),
                   " against ", DurationText(seconds.fit()), ", for ",
                   Count(history.validation_samples, "sample"), " after each of ",
                   Count(history.finished.epochs(), "epoch"), "."),
      "Hold out fewer samples, or make the epochs fewer and longer with "
      "train.steps_per_epoch."};
}

Found FrequentCheckpoints(const JobHistory& history) {
  const Account& saver = WithMost(history, &v1::StepSeconds::checkpoint);
  const double copying = saver.parts().checkpoint();
  const double seconds = copying + saver.checkpoint_cpu_seconds();
  if (history.checkpoints < 3 || !Matters(seconds, 0.2, saver.seconds())) return {};
  return Finding{"checkpoints", seconds, "",
                 absl::StrCat("Checkpoints hold training up: for ", history.checkpoints,
                              " of them, ", saver.worker(), " stood still for ",
                              PartOf(copying, saver), ", and used a core for ",
                              DurationText(saver.checkpoint_cpu_seconds()), " more to send them."),
                 "Save less often, as with train.checkpoint: {seconds: 60}."};
}

Found Faults(const JobHistory& history) {
  const double paused = WithMost(history, &v1::StepSeconds::regroup).parts().regroup();
  const double lost = paused + (history.rewinds > 0 ? history.other_seconds() : 0);
  if (lost < 2 || !Matters(lost, 0.25, history.total_seconds())) return {};
  return Finding{"faults", lost, "",
                 absl::StrCat("Changes of workers cost ", DurationText(lost), ", in ",
                              Count(history.regroups, "regroup"), " and ",
                              Count(history.rewinds, "rewind"), "."),
                 "The job's log says why its workers were lost. A rewind costs less with more "
                 "frequent checkpoints (train.checkpoint)."};
}

Found LongQueue(const JobHistory& history) {
  const double seconds = history.finished.seconds().queue();
  if (history.waited_for.empty() || seconds < 2 || !Matters(seconds, 0.25, history.total_seconds()))
    return {};
  return Finding{"queue", seconds, "",
                 absl::StrCat("The job was in the queue for ", DurationText(seconds), " (",
                              Share(seconds, history.total_seconds()),
                              " of its time): ", history.waited_for, "."),
                 "Add workers, or let it start on fewer with resources.workers: {min: 1}."};
}

Found LongIngest(const JobHistory& history) {
  const double seconds = history.finished.seconds().ingest();
  if (seconds < 5 || !Matters(seconds, 0.5, history.total_seconds())) return {};
  return Finding{"ingest", seconds, "",
                 absl::StrCat("Reading the sources took ", DurationText(seconds), " (",
                              Share(seconds, history.total_seconds()), " of the job's time)."),
                 "Save a slow source as Parquet, and use \"muster submit\": a cluster keeps the "
                 "dataset of files that it has seen."};
}

std::string WritesText(const v1::StorageUse& storage) {
  return absl::StrCat(Count(storage.writes(), "write"), " of ",
                      ByteSize(static_cast<double>(storage.bytes())), " in all took ",
                      DurationText(storage.seconds()), " if added up, and the slowest ",
                      DurationText(storage.slowest_seconds()), ".");
}

Found SlowResultsStorage(const JobHistory& history) {
  const v1::StorageUse& storage = history.results_storage;
  if (!IsSlow(storage)) return {};
  return Finding{"slow_storage", storage.closing_seconds(), "",
                 absl::StrCat("The storage of ", storage.path(), " is slow: ", WritesText(storage),
                              " Training did not wait for it, but the command did, for ",
                              DurationText(storage.closing_seconds()), " after the job."),
                 "Put --out on a local disk, and copy the results from there."};
}

Found SlowStateStorage(const JobHistory& history) {
  const v1::StorageUse& storage = history.finished.state_storage();
  if (!IsSlow(storage)) return {};
  return Finding{"slow_storage", storage.seconds(), "",
                 "The storage of the coordinator's state is slow: " + WritesText(storage),
                 "Put its --state-dir, or for \"muster run\" TMPDIR, on a local disk."};
}

}  // namespace

bool IsSlow(const v1::StorageUse& storage) {
  constexpr double kModestBytesPerSecond = 20e6;
  const double excess =
      storage.seconds() - static_cast<double>(storage.bytes()) / kModestBytesPerSecond;
  return excess >= 2 && excess >= 0.2 * static_cast<double>(storage.writes());
}

std::vector<Finding> FindingsOf(const JobHistory& whole) {
  const JobHistory history = whole.SinceResumed();
  std::vector<Finding> findings;
  const auto apply = [&](std::initializer_list<Found (*)(const JobHistory&)> rules) {
    for (const auto rule : rules) {
      if (Found found = rule(history)) findings.push_back(*std::move(found));
    }
  };
  apply({SlowSource, InputBound, AllReduceBound, SlowWorker, SlowerThanCpu, FrequentCheckpoints,
         Faults});
  // Any finding so far would explain an idle GPU.
  if (findings.empty()) apply({IdleGpu});
  apply({LongValidation, LongQueue, LongIngest, SlowResultsStorage, SlowStateStorage});
  std::ranges::stable_sort(findings, std::greater(), &Finding::seconds);
  return findings;
}

}  // namespace muster
