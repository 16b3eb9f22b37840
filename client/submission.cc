#include "client/submission.h"

#include <algorithm>
#include <utility>

#include "absl/random/random.h"
#include "arrow/buffer.h"
#include "arrow/ipc/writer.h"
#include "arrow/record_batch.h"
#include "arrow/type.h"
#include "core/stopwatch.h"

namespace muster {
namespace {

// A source as the messages of an Arrow IPC stream: its schema, its batches, and the end marker.
class IpcStream {
 public:
  explicit IpcStream(Source& source) : source_(source) {}

  // Empty after the last.
  absl::StatusOr<std::string> Next() {
    if (ended_) return "";
    if (!std::exchange(begun_, true)) return Bytes(arrow::ipc::SerializeSchema(*source_.schema()));
    MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::RecordBatch> batch, source_.Next());
    ended_ = batch == nullptr;
    if (ended_) return std::string("\xFF\xFF\xFF\xFF\0\0\0\0", 8);
    return Bytes(arrow::ipc::SerializeRecordBatch(*batch, arrow::ipc::IpcWriteOptions::Defaults()));
  }

 private:
  static absl::StatusOr<std::string> Bytes(
      const arrow::Result<std::shared_ptr<arrow::Buffer>>& buffer) {
    if (!buffer.ok()) return absl::InternalError(buffer.status().message());
    return (*buffer)->ToString();
  }

  Source& source_;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace

absl::StatusOr<Submission> Submission::Open(JobFile job) {
  Submission submission(std::move(job));
  if (const std::optional<SourceSpec>& train = submission.job_.train) {
    const Stopwatch opening;
    MUSTER_ASSIGN_OR_RETURN(submission.train_, OpenSource(*train, [&](const std::string& column) {
                              return submission.HintForTraining(column);
                            }));
    submission.ingest_seconds_ = opening.Seconds();
  }
  return submission;
}

ColumnHint Submission::HintForTraining(const std::string& column) const {
  const v1::DataSpec& data = job_.spec.data();
  const auto in = [&](const auto& names) { return std::ranges::count(names, column) > 0; };
  if (column == data.target()) {
    if (!data.classes().empty()) return ColumnHint::kLabels;
    const bool classes =
        data.task() == "classification" || job_.spec.train().loss() == "cross_entropy";
    return classes ? ColumnHint::kClasses : ColumnHint::kInfer;
  }
  if (in(data.ignore()) || (!data.features().empty() && !in(data.features())))
    return ColumnHint::kUnused;
  return in(data.categorical()) ? ColumnHint::kLabels : ColumnHint::kInfer;
}

ColumnHint Submission::HintForHeldOut(const std::string& column) const {
  const std::shared_ptr<arrow::Field> field = train_->schema()->GetFieldByName(column);
  if (field == nullptr || HintForTraining(column) == ColumnHint::kUnused)
    return ColumnHint::kUnused;
  return field->type()->id() == arrow::Type::STRING ? ColumnHint::kText : ColumnHint::kNumber;
}

absl::Status Submission::Check(Cluster& cluster) const {
  v1::CheckJobRequest request;
  *request.mutable_spec() = job_.spec;
  if (train_ != nullptr) {
    for (const std::string& name : train_->schema()->field_names()) request.add_columns(name);
  }
  return job_.origins.Locate(cluster.CheckJob(request));
}

absl::Status Submission::Upload(Cluster& cluster) {
  const Stopwatch uploading;
  v1::DataSpec& data = *job_.spec.mutable_data();
  MUSTER_RETURN_IF_ERROR(UploadPart(cluster, "data.train", *train_, *data.mutable_train()));
  const auto upload = [&](const std::string& key, const SourceSpec& spec, v1::DataPart& part) {
    MUSTER_ASSIGN_OR_RETURN(
        const std::unique_ptr<Source> source,
        OpenSource(spec, [this](const std::string& column) { return HintForHeldOut(column); }));
    return UploadPart(cluster, key, *source, part);
  };
  if (job_.validation) {
    MUSTER_RETURN_IF_ERROR(upload("data.validation", *job_.validation, *data.mutable_validation()));
  }
  if (job_.test) MUSTER_RETURN_IF_ERROR(upload("data.test", *job_.test, *data.mutable_test()));
  ingest_seconds_ += uploading.Seconds();
  return absl::OkStatus();
}

absl::Status Submission::UploadPart(Cluster& cluster, const std::string& key, Source& source,
                                    v1::DataPart& part) const {
  IpcStream stream(source);
  absl::Status read;
  const absl::StatusOr<v1::IngestResponse> dataset = cluster.Ingest([&] {
    absl::StatusOr<std::string> bytes = stream.Next();
    read = bytes.status();
    return bytes;
  });
  MUSTER_RETURN_IF_ERROR(read);  // It names its own file and line.
  MUSTER_RETURN_IF_ERROR(job_.origins.Locate(At(key, dataset.status())));
  part.set_dataset(dataset->dataset());
  return absl::OkStatus();
}

absl::StatusOr<v1::SubmitJobResponse> Submission::Submit(Cluster& cluster, bool dry_run) const {
  absl::BitGen random;
  v1::SubmitJobRequest request;
  request.set_request_id(absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)), "-",
                                      absl::Hex(absl::Uniform<uint64_t>(random))));
  request.set_kind(v1::JOB_KIND_TRAIN);
  *request.mutable_spec() = job_.spec;
  request.set_dry_run(dry_run);
  request.set_ingest_seconds(ingest_seconds_);
  absl::StatusOr<v1::SubmitJobResponse> response = cluster.SubmitJob(request);
  MUSTER_RETURN_IF_ERROR(job_.origins.Locate(response.status()));
  return response;
}

}  // namespace muster
