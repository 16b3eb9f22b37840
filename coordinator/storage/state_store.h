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

// Jobs and their events, in SQLite. A write is one transaction, on disk when it returns. It knows
// no policy and no lock: one thread at a time.
class StateStore {
 public:
  // What a job is stored with when it is submitted or resumed.
  struct Submission {
    std::string request_id;  // Empty when it is resumed.
    const v1::JobPlan& plan;
  };

  // An urgent write may draw on a reserve of space, and so works on a full disk.
  enum class Urgency : uint8_t { kRoutine, kUrgent };

  static constexpr const char* kFile = "muster.db";

  // Fails if another process has the folder open. A folder that is not `kept` gets neither a
  // reserve nor any tending.
  static absl::StatusOr<std::unique_ptr<StateStore>> Open(const std::filesystem::path& folder,
                                                          bool kept = true);
  // Writes the database of `folder`, which may be in use, as it is at one moment.
  static absl::Status Snapshot(const std::filesystem::path& folder,
                               const std::filesystem::path& file);
  ~StateStore();

  // Stores `job` and appends `events`. A new job needs a `submission`.
  absl::Status Save(const v1::StoredJob& job, std::span<const v1::Event> events,
                    const Submission* submission = nullptr, Urgency urgency = Urgency::kUrgent);
  // Call it often. It moves the write-ahead log into the database's file, so that a copy of that
  // alone lacks only the last moments, and it refills the reserve.
  void Tend();
  WriteFailures::Tally failures() const { return failures_.tally(); }

  // With its plan and events.
  absl::Status Delete(const std::string& job_id);

  // Those whose id begins with `prefix`, oldest first.
  absl::StatusOr<std::vector<v1::StoredJob>> Jobs(const std::string& prefix = "");
  absl::StatusOr<std::optional<v1::StoredJob>> JobOfRequest(const std::string& request_id);
  absl::StatusOr<v1::JobPlan> Plan(const std::string& job_id);
  absl::StatusOr<std::vector<v1::Event>> Events(const std::string& job_id, int64_t after,
                                                int64_t limit);

 private:
  struct Bytes {
    std::string bytes;
  };
  using Argument = std::variant<int64_t, std::string, Bytes>;

  explicit StateStore(File lock) : lock_(std::move(lock)) {}

  absl::Status Initialize(const std::filesystem::path& file);
  // Returns the first column of each row.
  absl::StatusOr<std::vector<std::string>> Run(const char* sql,
                                               const std::vector<Argument>& arguments = {});
  template <typename Message>
  absl::StatusOr<std::vector<Message>> Select(const char* sql,
                                              const std::vector<Argument>& arguments);
  absl::Status Transact(const std::function<absl::Status()>& writes,
                        Urgency urgency = Urgency::kUrgent);

  File lock_;
  std::optional<Reserve> reserve_;
  bool logged_ = false;  // The write-ahead log has something new.
  WriteFailures failures_;
  sqlite3* database_ = nullptr;
};

}  // namespace muster
