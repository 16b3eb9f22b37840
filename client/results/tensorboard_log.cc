// A job's events as TensorBoard's scalars. docs/logs.md lists the tags.

#include <bit>
#include <map>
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

// The bytes, and then their checksum as TFRecord masks it.
std::string Checked(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + LittleEndian<uint32_t>(std::rotr(crc, 15) + 0xa282ead8U);
}

// Readers take a folder's files in the order of their names.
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
    if (event.has_started() && !std::exchange(started_, true) && !inherits_) DropFrom(0);
    if (event.has_rewound()) DropFrom(event.rewound().step() + 1);
    if (event.resumed().has_from_job()) {
      inherits_ = true;
      folder_.InheritTensorBoard(event.resumed().from_job());
      DropFrom(event.resumed().step() + 1);
    }
    if (event.has_epoch()) WriteScalars("epoch/", Flat(event.epoch()), "", event.epoch().step());
    if (event.has_step()) AddStep(event.step());
    if (event.has_device()) AddDevice(event.device());
    if (event.has_finished()) AddFinished(event.finished());
  }

 private:
  void AddStep(const v1::StepStats& stats) {
    WriteScalars(absl::StrCat("step/", NameOf(stats.stage()), "/"), ToJson(stats),
                 stats.has_worker() ? "/" + stats.worker() : "", stats.step());
  }

  // Held-out stages make no steps, and TensorBoard keeps one point for each, so these are counted.
  void AddDevice(const v1::DeviceStats& stats) {
    WriteScalars(absl::StrCat("device/", NameOf(stats.stage()), "/"), ToJson(stats),
                 "/" + stats.worker(), ++readings_[{stats.stage(), stats.worker()}]);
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

  // Some readers pass over the first of these, so a log begins with one.
  void DropFrom(int64_t step) {
    tensorboard::Event event;
    event.mutable_session_log()->set_status(tensorboard::SessionLog::START);
    Write(std::move(event), step);
  }

  void Write(tensorboard::Event event, int64_t step) {
    event.set_wall_time(time_);
    event.set_step(step);
    const std::string bytes = event.SerializeAsString();
    file().Append(Checked(LittleEndian<uint64_t>(bytes.size())));
    file().Append(Checked(bytes));
  }

  const ResultsFolder& folder_;
  double time_ = 0;
  bool started_ = false;
  bool inherits_ = false;
  std::map<std::pair<v1::Stage, std::string>, int64_t> readings_;
};

}  // namespace

std::unique_ptr<JobLog> MakeTensorBoardLog(const ResultsFolder& folder, const v1::Job& job) {
  return std::make_unique<TensorBoardLog>(folder, job);
}

}  // namespace muster
