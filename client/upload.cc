#include "client/upload.h"

#include <utility>

#include "client/chunk_encoder.h"
#include "client/fingerprint.h"
#include "client/terminal.h"

namespace muster {
namespace {

absl::Status Drain(const Upload& upload, Source& source, const std::string& activity,
                   absl::FunctionRef<absl::Status(const Chunk&)> take) {
  ReadingProgress progress(activity + upload.key);
  for (int64_t rows = 0;;) {
    MUSTER_ASSIGN_OR_RETURN(const Chunk* chunk, source.Next());
    if (chunk == nullptr) return absl::OkStatus();
    if (!upload.kept.empty()) MUSTER_RETURN_IF_ERROR(upload.keep(*chunk));
    MUSTER_RETURN_IF_ERROR(take(*chunk));
    progress.Show(rows += chunk->rows, source.Progress());
  }
}

absl::Status Send(const Upload& upload, Source& source, const Fingerprint& fingerprint,
                  const Cluster::Send& send) {
  v1::IngestRequest first;
  first.mutable_categorical()->Assign(upload.categorical.begin(), upload.categorical.end());
  MUSTER_RETURN_IF_ERROR(send(first));
  ChunkEncoder encoder;
  MUSTER_RETURN_IF_ERROR(Drain(upload, source, "uploading ", [&](const Chunk& chunk) {
    MUSTER_ASSIGN_OR_RETURN(const ChunkEncoder::Requests requests, encoder.Encode(chunk));
    for (const v1::IngestRequest& request : requests) MUSTER_RETURN_IF_ERROR(send(request));
    return absl::OkStatus();
  }));
  v1::IngestRequest last = ChunkEncoder::End();
  last.set_complete(true);
  // Rows that were read from changing files are not those that the digest stands for.
  if (FileStamps(source.spec()) == fingerprint.stamps) last.set_fingerprint(fingerprint.digest);
  for (const std::string& notice : source.Notices()) last.add_notices(ValidUtf8(notice));
  return send(last);
}

}  // namespace

absl::StatusOr<v1::IngestResponse> Upload::Run(Cluster& cluster, Source& source) const {
  MUSTER_RETURN_IF_ERROR(source.Start(hints, kept));
  Fingerprint fingerprint;
  if (reuse) {
    ReadingProgress progress("checking " + key);
    MUSTER_ASSIGN_OR_RETURN(fingerprint, Fingerprint::Of(source, hints, [&](double share) {
                              progress.Show(0, share);
                            }));
  }
  if (!fingerprint.digest.empty()) {
    MUSTER_ASSIGN_OR_RETURN(const v1::FindUploadResponse found,
                            cluster.FindUpload(fingerprint.digest));
    if (found.has_upload()) {
      Tell(key + " has not changed since it was last sent, so it is not sent again");
      if (!kept.empty())
        MUSTER_RETURN_IF_ERROR(
            Drain(*this, source, "reading ", [](const Chunk&) { return absl::OkStatus(); }));
      return found.upload();
    }
  }
  absl::Status read;
  absl::StatusOr<v1::IngestResponse> dataset = cluster.Ingest(
      [&](const Cluster::Send& send) { return read = Send(*this, source, fingerprint, send); });
  if (!dataset.ok() && dataset.status() != read) return locate(At(key, dataset.status()));
  return dataset;
}

}  // namespace muster
