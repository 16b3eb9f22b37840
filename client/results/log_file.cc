#include "client/results/log_file.h"

#include <fcntl.h>

namespace muster {

void LogFile::Append(std::string_view bytes) {
  behind_ = true;
  if (given_up_.ok()) pending_ += bytes;
}

void LogFile::CutTo(size_t size) {
  if (size >= this->size()) return;
  behind_ = true;
  if (size < written_) {
    written_ = size;
    file_.reset();
  }
  pending_.resize(size - written_);
}

absl::Status LogFile::Flush(StorageMeter& meter) {
  MUSTER_RETURN_IF_ERROR(given_up_);
  absl::Status status = meter.Time(pending_.size(), [this] { return Write(); });
  if (status.ok()) {
    written_ += pending_.size();
    pending_.clear();
    behind_ = false;
    return status;
  }
  // The part that got through would end in half a record.
  if (file_) file_->Truncate(written_).IgnoreError();
  file_.reset();
  if (pending_.size() > kMostPendingBytes) {
    given_up_ = status;
    pending_ = std::string();
  }
  return status;
}

absl::Status LogFile::Write() {
  if (file_) return file_->Write(pending_);
  MUSTER_RETURN_IF_ERROR(MakeFolder(path_.parent_path()));
  MUSTER_ASSIGN_OR_RETURN(
      File file, File::Open(path_, O_WRONLY | O_APPEND | (written_ == 0 ? O_CREAT | O_TRUNC : 0)));
  if (written_ > 0) MUSTER_RETURN_IF_ERROR(file.Truncate(written_));
  return file_.emplace(std::move(file)).Write(pending_);
}

}  // namespace muster
