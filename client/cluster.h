#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "core/status.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// A client's calls to a coordinator. Any thread may call it. An error that is not the request's own
// fault is UNAVAILABLE, and names the address.
class Cluster {
 public:
  // `advice` ends the error for a coordinator that cannot be reached.
  explicit Cluster(
      std::string address,
      std::string advice =
          "Check that muster-coordinator runs there, or set --address or MUSTER_ADDRESS.");
  ~Cluster();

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
  absl::StatusOr<v1::RemoveJobResponse> RemoveJob(const std::string& job_id);
  // Gives `take` each event once, and stops early if that fails. When the connection breaks, as it
  // does while this process is suspended, it tries for a while to go on from where it was.
  absl::Status ReadEvents(const std::string& job_id, bool follow,
                          const std::function<absl::Status(const v1::ReadEventsResponse&)>& take);
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers();
  absl::StatusOr<std::string> GetBlob(const std::string& digest);
  absl::Status PutBlob(std::string_view bytes);

 private:
  struct Link;
  std::unique_ptr<Link> link_;
};

}  // namespace muster
