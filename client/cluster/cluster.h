#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "core/base/files.h"
#include "core/base/status.h"
#include "core/rpc/access.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// A client's calls to a coordinator. Any thread may call it. An error that is not the request's own
// fault is UNAVAILABLE, and names the address.
class Cluster {
 public:
  // Once the coordinator has answered, calls that are safe to repeat outlast its absence for up to
  // `reconnect`. `advice` ends the error for one that cannot be reached.
  explicit Cluster(
      Endpoint endpoint, absl::Duration reconnect = absl::ZeroDuration(),
      std::string advice =
          "Check that muster-coordinator runs there, or set --address or MUSTER_ADDRESS.");
  ~Cluster();

  // For a coordinator that has just been started, and has neither a token nor TLS.
  absl::Status WaitUntilReachable(absl::Duration timeout);

  absl::StatusOr<v1::CheckJobResponse> CheckJob(const v1::CheckJobRequest& request);
  absl::StatusOr<v1::FindUploadResponse> FindUpload(const std::string& fingerprint);
  // `write` sends the requests. If it fails by itself, so does this, and there is no dataset.
  using Send = std::function<absl::Status(const v1::IngestRequest&)>;
  absl::StatusOr<v1::IngestResponse> Ingest(const std::function<absl::Status(const Send&)>& write);
  absl::StatusOr<v1::SubmitJobResponse> SubmitJob(const v1::SubmitJobRequest& request);
  absl::StatusOr<v1::ListJobsResponse> ListJobs();
  absl::StatusOr<v1::Job> GetJob(const std::string& job_id);
  absl::StatusOr<v1::Job> CancelJob(const std::string& job_id);
  absl::StatusOr<v1::Job> ResumeJob(const v1::ResumeJobRequest& request);
  absl::StatusOr<v1::RemoveJobResponse> RemoveJob(const std::string& job_id);
  // Gives `take` each event once, even across broken connections, and stops early if that fails.
  absl::Status ReadEvents(const std::string& job_id, bool follow,
                          const std::function<absl::Status(const v1::ReadEventsResponse&)>& take);
  absl::Status NoteStorage(const std::string& job_id, const v1::StorageUse& storage);
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers();
  absl::StatusOr<std::string> GetBlob(const std::string& digest);
  // Has `write` put a blob into a draft of `path`, chunk by chunk.
  using WriteChunk = std::function<absl::Status(File&, std::string_view)>;
  absl::StatusOr<DraftFile> FetchBlob(const std::string& digest, const std::filesystem::path& path,
                                      const WriteChunk& write);
  // Returns its digest.
  absl::StatusOr<std::string> PutBlob(std::string_view bytes);

 private:
  struct Link;
  std::unique_ptr<Link> link_;
};

// For a request that must take effect once, however often it is sent.
std::string NewRequestId();

}  // namespace muster
