#include "client/results/log_file.h"

#include <fcntl.h>

#include <algorithm>

namespace muster {
namespace {

absl::Status Copy(const File& from, size_t size, File& to) {
  constexpr size_t kChunkBytes = size_t{16} << 20;
  for (size_t at = 0; at < size; at += kChunkBytes) {
    MUSTER_ASSIGN_OR_RETURN(const std::string chunk, from.ReadAt(static_cast<int64_t>(at),
                                                                 std::min(kChunkBytes, size - at)));
    MUSTER_RETURN_IF_ERROR(to.Write(chunk));
  }
  return absl::OkStatus();
}

}  // namespace

void LogFile::Append(std::string_view bytes) {
  behind_ = true;
  if (given_up_.ok()) pending_ += bytes;
}

void LogFile::CutTo(size_t size) {
  if (size >= this->size()) return;
  behind_ = true;
  if (size < written_) {
    written_ = size;
    in_sync_ = false;
  }
  pending_.resize(size - written_);
}

absl::Status LogFile::Flush(StorageMeter& meter) {
  MUSTER_RETURN_IF_ERROR(given_up_);
  absl::Status status = meter.Time(pending_.size(), [this] {
    if (const bool vanished = Vanished(); vanished || !in_sync_)
      MUSTER_RETURN_IF_ERROR(Reopen(vanished));
    return file_->Write(pending_);
  });
  if (status.ok()) {
    written_ += pending_.size();
    pending_.clear();
    behind_ = false;
    return status;
  }
  // A partial write would leave half a record, so it is cut off.
  if (file_) file_->Truncate(written_).IgnoreError();
  in_sync_ = false;
  if (pending_.size() > kMostPendingBytes) {
    given_up_ = status;
    pending_ = std::string();
  }
  return status;
}

bool LogFile::Vanished() const {
  std::error_code error;
  return file_ && !std::filesystem::exists(path_, error) && !error;
}

absl::Status LogFile::Reopen(bool vanished) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(path_.parent_path()));
  const bool anew = vanished || written_ == 0;
  MUSTER_ASSIGN_OR_RETURN(File file,
                          File::Open(path_, O_RDWR | O_APPEND | (anew ? O_CREAT | O_TRUNC : 0)));
  if (!anew) MUSTER_RETURN_IF_ERROR(file.Truncate(written_));
  // The old descriptor can still read what was deleted or moved.
  if (const absl::Status copied =
          vanished && file_ ? Copy(*file_, written_, file) : absl::OkStatus();
      !copied.ok()) {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
    return copied;
  }
  file_ = std::move(file);
  in_sync_ = true;
  return absl::OkStatus();
}

}  // namespace muster
