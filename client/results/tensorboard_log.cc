// A job's events as TensorBoard's scalars. docs/logs.md lists the tags.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "client/results/flat_records.h"
#include "client/results/job_log.h"
#include "core/wire/messages.h"
#include "tensorboard/event.pb.h"

namespace muster {
namespace {

template <typename Whole>
std::string LittleEndian(Whole number) {
  std::string bytes(sizeof number, 0);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(number >> (8 * i));
  return bytes;
}

// Returns `bytes` followed by their CRC-32C, masked as TFRecord requires.
std::string WithChecksum(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + LittleEndian<uint32_t>(std::rotr(crc, 15) + 0xa282ead8U);
}

// Returns the event file's name. It has the job's time first, since readers take a folder's files
// in the order of their names.
std::string NameFor(const v1::Job& job) {
  return absl::StrFormat("%s%.3f%s%s", kTensorBoardPrefix, job.submitted_at(), kTensorBoardMark,
                         job.job_id());
}

class TensorBoardLog : public JobLog {
 public:
  TensorBoardLog(const ResultsFolder& folder, const v1::Job& job)
      : JobLog(folder.path() / kTensorBoardFolder / NameFor(job)), folder_(folder) {}

  void Add(const v1::Event& event) override {
    time_ = event.time();
    if (event.has_submitted()) {
      tensorboard::Event first;
      first.set_file_version("brain.Event:2");
      Write(std::move(first), 0);
    }
    if (event.has_started() && !std::exchange(started_, true) && !inherited_steps_) DropFrom(0);
    if (event.has_rewound()) DropFrom(event.rewound().step() + 1);
    if (event.resumed().has_from_job()) {
      inherited_steps_ = event.resumed().step();
      folder_.InheritTensorBoard(event.resumed().from_job());
      DropFrom(event.resumed().step() + 1);
    }
    if (event.has_epoch()) WriteScalars("epoch/", Flat(event.epoch()), "", event.epoch().step());
    if (event.has_step()) AddStep(event.step());
    if (event.has_device()) AddOfWorker("device/", event.device(), 1);
    if (event.has_finished()) AddFinished(event.finished());
  }

 private:
  void AddStep(const v1::StepStats& stats) {
    if (stats.has_worker()) return AddOfWorker("step/", stats, stats.step());
    WriteScalars("step/fit/", ToJson(stats), "", stats.step());
  }

  // Writes one worker's stats, which are not tied to the optimizer's steps. TensorBoard keeps one
  // point of a tag for each step, so each point gets a later step than the last, even if its worker
  // has begun to count anew.
  void AddOfWorker(const char* kind, const auto& stats, int64_t at_least) {
    const std::string prefix = absl::StrCat(kind, NameOf(stats.stage()), "/");
    int64_t& last = last_steps_[prefix + stats.worker()];
    last = std::max({last + 1, at_least, inherited_steps_.value_or(0) + 1});
    WriteScalars(prefix, ToJson(stats), "/" + stats.worker(), last);
  }

  void AddFinished(const v1::Finished& finished) {
    const int64_t step = finished.steps();
    if (finished.has_validation())
      WriteScalars("validation/", Flat(finished.validation()), "", step);
    if (finished.has_test()) WriteScalars("test/", Flat(finished.test()), "", step);
    WriteScalars("seconds/", ToJson(finished.seconds()), "", step);
  }

  void WriteScalars(const std::string& prefix, const Json& fields, const std::string& suffix,
                    int64_t step) {
    tensorboard::Event event;
    for (const auto& [name, value] : fields.items()) {
      if (!value.is_number() || name == "step") continue;
      tensorboard::Summary::Value& scalar = *event.mutable_summary()->add_value();
      scalar.set_tag(absl::StrCat(prefix, name, suffix));
      scalar.set_simple_value(value.get<float>());
    }
    Write(std::move(event), step);
  }

  // Writes a session START, which has readers drop the points from `step` on. Some readers ignore
  // the first START, so a log begins with one.
  void DropFrom(int64_t step) {
    tensorboard::Event event;
    event.mutable_session_log()->set_status(tensorboard::SessionLog::START);
    Write(std::move(event), step);
  }

  void Write(tensorboard::Event event, int64_t step) {
    event.set_wall_time(time_);
    event.set_step(step);
    const std::string bytes = event.SerializeAsString();
    file().Append(WithChecksum(LittleEndian<uint64_t>(bytes.size())));
    file().Append(WithChecksum(bytes));
  }

  const ResultsFolder& folder_;
  double time_ = 0;
  bool started_ = false;
  std::optional<int64_t> inherited_steps_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace

std::unique_ptr<JobLog> MakeTensorBoardLog(const ResultsFolder& folder, const v1::Job& job) {
  return std::make_unique<TensorBoardLog>(folder, job);
}

}  // namespace muster
