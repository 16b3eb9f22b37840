#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cluster/cluster.h"
#include "client/job_file/job_file.h"
#include "client/submit/column_hints.h"
#include "client/submit/stream_cutter.h"
#include "core/base/read_ahead.h"

namespace muster {

// A job's training source that is read while the job trains: once for each pass, or as a stream. It
// uploads a segment at a time, and owns the reading that is open. One thread at a time may call it,
// and any may call Stop.
class LiveSource {
 public:
  struct Sent {
    v1::IngestResponse upload;  // Has no dataset if there were no rows.
    int64_t first_row = 0;
    bool ends = false;  // The reading has come to a clean end.
  };

  // `first` is the job's training source, opened for its first reading. `categorical` is as in
  // Upload.
  LiveSource(JobFile job, std::unique_ptr<Source> first, HintMap hints,
             std::vector<std::string> categorical, bool reuse)
      : job_(std::move(job)),
        opened_(std::move(first)),
        hints_(std::move(hints)),
        categorical_(std::move(categorical)),
        reuse_(reuse) {}
  // It closes the source, but does not wait long for one that is blocked.
  ~LiveSource();

  // Uploads the next segment that has rows from `next_row` on, and opens the source again if the
  // last reading has ended.
  absl::StatusOr<Sent> SendNext(Cluster& cluster, int64_t next_row);
  // Makes SendNext fail soon.
  void Stop() { stop_.request_stop(); }

 private:
  absl::StatusOr<std::unique_ptr<Source>> Open();
  ColumnHints Hints() const;
  absl::StatusOr<Sent> SendReading(Cluster& cluster);
  absl::StatusOr<Sent> SendPart(Cluster& cluster, int64_t next_row);
  // Has later readings read their columns as the first did.
  void KeepTypes(const v1::IngestResponse& first);

  JobFile job_;
  std::unique_ptr<Source> opened_;
  HintMap hints_;
  std::vector<std::string> categorical_;
  bool reuse_;
  bool first_ = true;
  std::stop_source stop_;
  std::shared_ptr<ReadAhead<StreamPart>> parts_;  // Of the stream that is open.
};

// Runs `work` on another thread, and leaves it to that if it takes over a second. A thread that
// waits for a pipe or a database cannot be interrupted, and must not keep the command from ending.
void FinishOrAbandon(std::function<void()> work);

}  // namespace muster
