#include "coordinator/spec/live_rules.h"

#include <algorithm>
#include <string>

#include "coordinator/spec/optimizer_rules.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

constexpr int64_t kMaxSegmentRows = int64_t{1} << 22;

void ResolveStream(v1::DataSpec& data, v1::TrainSpec& train, Rules& rules) {
  if (data.has_segment_rows())
    rules.Between("data.segment_rows", data.segment_rows(), 1, kMaxSegmentRows);
  if (!data.has_repeat()) data.set_repeat(false);
  if (train.steps_per_epoch() > 0 && !train.has_epochs()) {
    train.set_epochs(train.max_steps() > 0 ? (train.max_steps() - 1) / train.steps_per_epoch() + 1
                                           : 10);
  }
  rules.Require(
      data.repeat() || train.has_steps_per_epoch() || train.epochs() <= 1, "train.epochs",
      "asks for ", train.epochs(),
      " epochs, but a stream is one pass. Set train.steps_per_epoch to divide it into epochs, "
      "or data.repeat: true to read it again when it ends.");
}

// A row that changed sides between two readings would be trained on, and then scored.
void CheckSplitIsSteady(const std::string& key, const v1::DataPart& part, const v1::DataSpec& data,
                        Rules& rules) {
  const bool indexed = data.read() == kReadEachPass && data.train().reading().indexed();
  rules.Require(!part.has_fraction() || part.has_by() || indexed, key,
                "a live source may give its rows in another order each time, so a share of them "
                "cannot be held out. "
                "Add \"by\" with a column that identifies a row, give it a source of its own, or "
                "set data.read: once.");
}

}  // namespace

void ResolveRead(v1::JobSpec& spec, bool series, Rules& rules) {
  v1::DataSpec& data = *spec.mutable_data();
  if (data.has_read()) {
    rules.OneOf("data.read", data.read(),
                {std::string(kReadOnce), std::string(kReadEachPass), std::string(kReadStream)});
  }
  rules.OnlyFor("data.segment_rows", data.has_segment_rows(), data.read() == kReadStream,
                "data.read: stream");
  if (!IsLive(spec)) return data.clear_read();
  rules.Require(!series, "data.read",
                "a forecast's windows need all of its series at once, so it must be once");
  if (data.read() == kReadStream) ResolveStream(data, *spec.mutable_train(), rules);
  CheckSplitIsSteady("data.validation", data.validation(), data, rules);
  CheckSplitIsSteady("data.test", data.test(), data, rules);
  if (!data.train().reading().own_batches()) return;
  rules.Require(
      !data.shuffle(), "data.shuffle",
      "a loader's batches are the job's steps, in the loader's order. Have the loader shuffle.");
  data.set_shuffle(false);
}

void CheckScheduleHasLength(const v1::JobSpec& spec, Rules& rules) {
  const v1::TrainSpec& train = spec.train();
  const v1::SchedulerSpec& scheduler = train.scheduler();
  const bool shares = scheduler.warmup() > 0 && scheduler.warmup() < 1;
  const bool needs =
      IsLive(spec) && (shares || (scheduler.per() == "step" &&
                                  (SpansTheJob(scheduler) || scheduler.type() == "table")));
  rules.Require(!needs || train.has_max_steps() || train.has_steps_per_epoch() ||
                    spec.data().train().reading().length() > 0,
                "train.scheduler",
                shares ? "a warm-up that is a share" : scheduler.type() + " per step",
                " needs the job's total of steps, which a live source does not tell. "
                "Set train.max_steps or train.steps_per_epoch.");
}

}  // namespace muster
