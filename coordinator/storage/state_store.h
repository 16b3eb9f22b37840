#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "coordinator/storage/reserve.h"
#include "coordinator/storage/write_failures.h"
#include "core/base/files.h"
#include "muster/v1/stored.pb.h"

struct sqlite3;

namespace muster {

// The digests of all the datasets and blobs that a job needs, but for its checkpoints.
std::vector<std::string> DigestsOf(const v1::StoredJob& job);

// The SQLite database of jobs, plans and events. A write is one transaction, on disk when it
// returns. The store knows no policy and has no mutex. One thread at a time may call it.
class StateStore {
 public:
  // What a job is stored with when it is submitted or resumed.
  struct Submission {
    std::string request_id;  // Empty when the job is resumed.
    const v1::JobPlan& plan;
  };

  // An urgent write may draw on a reserve of space, and so works on a full disk.
  enum class Urgency : uint8_t { kRoutine, kUrgent };

  static constexpr const char* kFile = "muster.db";

  // Fails if another process has the folder open. `kept` is false for a temporary folder, which
  // gets no reserve, and for which Maintain does nothing.
  static absl::StatusOr<std::unique_ptr<StateStore>> Open(const std::filesystem::path& folder,
                                                          bool kept = true);
  // Writes to `file` a consistent snapshot of the database in `folder`, which may be in use.
  static absl::Status Snapshot(const std::filesystem::path& folder,
                               const std::filesystem::path& file);
  ~StateStore();

  // Stores `job` and appends `events`. A new job needs a `submission`.
  absl::Status Save(const v1::StoredJob& job, std::span<const v1::Event> events,
                    const Submission* submission = nullptr, Urgency urgency = Urgency::kUrgent);
  // Moves the write-ahead log into the database's file, so that a copy of that file alone lacks
  // only the last moments, and refills the reserve. Call it often.
  void Maintain();
  WriteFailures::Tally failures() const { return failures_.tally(); }

  // Deletes a job, with its plan and events.
  absl::Status Delete(const std::string& job_id);

  // The jobs whose ids begin with `prefix`, oldest first.
  absl::StatusOr<std::vector<v1::StoredJob>> Jobs(const std::string& prefix = "");
  absl::StatusOr<std::optional<v1::StoredJob>> JobOfRequest(const std::string& request_id);
  absl::StatusOr<v1::JobPlan> Plan(const std::string& job_id);
  absl::StatusOr<std::vector<v1::Event>> Events(const std::string& job_id, int64_t after,
                                                int64_t limit);

 private:
  // An argument that is bound as a BLOB, and not as text.
  struct Bytes {
    std::string bytes;
  };
  using Argument = std::variant<int64_t, std::string, Bytes>;

  explicit StateStore(File lock) : lock_(std::move(lock)) {}

  absl::Status Initialize(const std::filesystem::path& file);
  // Runs one statement, and returns the first column of each row.
  absl::StatusOr<std::vector<std::string>> Run(const char* sql,
                                               const std::vector<Argument>& arguments = {});
  template <typename Message>
  absl::StatusOr<std::vector<Message>> Select(const char* sql,
                                              const std::vector<Argument>& arguments);
  absl::Status Transact(const std::function<absl::Status()>& writes,
                        Urgency urgency = Urgency::kUrgent);

  File lock_;
  std::optional<Reserve> reserve_;
  bool wal_dirty_ = false;  // The write-ahead log has changes that the file lacks.
  WriteFailures failures_;
  sqlite3* database_ = nullptr;
};

}  // namespace muster
