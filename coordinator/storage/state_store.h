#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/wire/files.h"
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

  // Fails if another process has the folder open.
  static absl::StatusOr<std::unique_ptr<StateStore>> Open(const std::filesystem::path& folder);
  ~StateStore();

  // Stores `job` and appends `events`. A new job needs a `submission`.
  absl::Status Save(const v1::StoredJob& job, std::span<const v1::Event> events,
                    const Submission* submission = nullptr);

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
  absl::Status Transact(const std::function<absl::Status()>& writes);

  File lock_;
  sqlite3* database_ = nullptr;
};

}  // namespace muster
