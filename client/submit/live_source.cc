#include "client/submit/live_source.h"

#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include "client/job_file/split_files.h"
#include "client/submit/source_inheritance.h"
#include "client/submit/upload.h"
#include "core/base/status.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

// Tries an upload again that broke off, once the coordinator is back.
template <typename Attempt>
absl::StatusOr<v1::IngestResponse> WithResends(Cluster& cluster, const Attempt& attempt) {
  for (int tries_left = 2;; --tries_left) {
    absl::StatusOr<v1::IngestResponse> upload = attempt();
    if (!absl::IsUnavailable(upload.status()) || tries_left == 0) return upload;
    MUSTER_RETURN_IF_ERROR(cluster.ListWorkers().status());
  }
}

}  // namespace

void FinishOrAbandon(std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  const std::future<void> done = task.get_future();
  std::thread thread(std::move(task));
  done.wait_for(std::chrono::seconds(1)) == std::future_status::ready ? thread.join()
                                                                      : thread.detach();
}

LiveSource::~LiveSource() {
  Stop();
  if (parts_ != nullptr) FinishOrAbandon([parts = std::move(parts_)]() mutable { parts.reset(); });
}

absl::StatusOr<LiveSource::Sent> LiveSource::SendNext(Cluster& cluster, int64_t next_row) {
  MUSTER_ASSIGN_OR_RETURN(Sent sent, job_.spec.data().read() == kReadStream
                                         ? SendPart(cluster, next_row)
                                         : SendReading(cluster));
  if (std::exchange(first_, false)) KeepTypes(sent.upload);
  return sent;
}

absl::StatusOr<std::unique_ptr<Source>> LiveSource::Open() {
  if (opened_ != nullptr) return std::move(opened_);
  // NOLINTBEGIN(bugprone-unchecked-optional-access): a live job has a training source.
  MUSTER_RETURN_IF_ERROR(job_.train->FindFilesAgain());
  // A new file that a held-out split's glob matches too is not trained on.
  for (std::optional<SourceSpec>* held_out : {&job_.validation, &job_.test}) {
    if (*held_out) (*held_out)->FindFilesAgain().IgnoreError();
  }
  std::vector<std::string> notices;
  MUSTER_RETURN_IF_ERROR(KeepSplitsApart(job_, notices));
  job_.train->trained = DetectedConventionsOf(job_.spec.data().train());
  return Source::Open(*job_.train);
  // NOLINTEND(bugprone-unchecked-optional-access)
}

ColumnHints LiveSource::Hints() const {
  return [this](const std::string& name) {
    return hints_.contains(name) ? hints_.at(name) : ColumnHint::kUnused;
  };
}

absl::StatusOr<LiveSource::Sent> LiveSource::SendReading(Cluster& cluster) {
  const Upload upload{.key = "data.train",
                      .hints = Hints(),
                      .categorical = categorical_,
                      .reuse = reuse_,
                      .locate = [](const absl::Status& status) { return status; },
                      .quiet = !first_,
                      .stop = stop_.get_token()};
  const auto attempt = [&]() -> absl::StatusOr<v1::IngestResponse> {
    MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source, Open());
    return upload.Run(cluster, *source);
  };
  // Until one reading has been whole, the source may be a pipe that would give only its rest.
  MUSTER_ASSIGN_OR_RETURN(v1::IngestResponse dataset,
                          first_ ? attempt() : WithResends(cluster, attempt));
  return Sent{.upload = std::move(dataset), .ends = true};
}

absl::StatusOr<LiveSource::Sent> LiveSource::SendPart(Cluster& cluster, int64_t next_row) {
  if (parts_ == nullptr) {
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, Open());
    MUSTER_RETURN_IF_ERROR(source->Start(Hints()));
    const v1::DataSpec& data = job_.spec.data();
    const auto cutter = std::make_shared<StreamCutter>(
        std::move(source),
        data.has_segment_rows() ? std::optional(data.segment_rows()) : std::nullopt);
    parts_ = std::make_shared<ReadAhead<StreamPart>>(
        1,
        [cutter, stop = stop_.get_token(),
         ended = false]() mutable -> absl::StatusOr<std::optional<StreamPart>> {
          if (ended) return std::nullopt;
          MUSTER_ASSIGN_OR_RETURN(StreamPart part, cutter->Next(stop));
          ended = part.ends;
          return part;
        });
    next_row = 0;
  }
  StreamPart part;
  do {
    MUSTER_ASSIGN_OR_RETURN(part, parts_->Next());
  } while (!part.ends && part.rows.end <= next_row);
  if (part.ends) parts_.reset();
  const bool skipped = part.rows.size() == 0 || part.rows.end <= next_row;
  Sent sent{.first_row = skipped ? part.rows.end : part.rows.begin, .ends = part.ends};
  *sent.upload.mutable_notices() = part.requests.back().notices();
  if (skipped) return sent;
  const auto write = [&](const Cluster::Send& send) {
    absl::Status status = send(FirstRequest(categorical_));
    for (const v1::IngestRequest& request : part.requests) {
      if (status.ok()) status = send(request);
    }
    return status;
  };
  MUSTER_ASSIGN_OR_RETURN(sent.upload, WithResends(cluster, [&] { return cluster.Ingest(write); }));
  return sent;
}

void LiveSource::KeepTypes(const v1::IngestResponse& first) {
  *job_.spec.mutable_data()->mutable_train()->mutable_reading()->mutable_detected() =
      first.detected();
  for (const v1::Column& column : first.columns()) {
    const auto hint = hints_.find(column.name());
    if (hint == hints_.end() || column.type() == v1::COLUMN_TYPE_UNSPECIFIED ||
        column.type() == v1::COLUMN_TYPE_LIST)
      continue;
    hint->second = HintLike(column.type(), IsForLabels(hint->second));
  }
}

}  // namespace muster
