#include "coordinator/storage/state_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>

#include <sqlite3.h>

#include "absl/strings/numbers.h"
#include "core/wording.h"

namespace muster {
namespace {

constexpr int kFormatVersion = 1;

// The blobs are serialized StoredJob, JobPlan and Event messages.
constexpr std::array kSchema = {
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " request_id TEXT NOT NULL UNIQUE, job BLOB NOT NULL)",
    "CREATE TABLE plans (job_id TEXT PRIMARY KEY, plan BLOB NOT NULL)",
    "CREATE TABLE events (job_id TEXT NOT NULL, seq INTEGER NOT NULL, event BLOB NOT NULL,"
    " PRIMARY KEY (job_id, seq)) WITHOUT ROWID"};

}  // namespace

absl::StatusOr<std::unique_ptr<StateStore>> StateStore::Open(const std::filesystem::path& folder) {
  MUSTER_RETURN_IF_ERROR(MakePrivateFolder(folder));
  MUSTER_ASSIGN_OR_RETURN(File lock, File::Open(folder / "lock", O_RDWR | O_CREAT));
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    return Invalid(folder.string(), " is in use by another coordinator");
  }
  std::unique_ptr<StateStore> store(new StateStore(std::move(lock)));
  const std::filesystem::path file = folder / "muster.db";
  MUSTER_RETURN_IF_ERROR(At(file.string(), store->Initialize(file)));
  return store;
}

StateStore::~StateStore() { sqlite3_close(database_); }

absl::Status StateStore::Initialize(const std::filesystem::path& file) {
  if (sqlite3_open(file.c_str(), &database_) != SQLITE_OK) {
    return absl::InternalError(sqlite3_errmsg(database_));
  }
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> stored, Run("PRAGMA user_version"));
  int version = 0;
  if (!absl::SimpleAtoi(stored.front(), &version) || version > kFormatVersion) {
    return Invalid(NewerFormat(stored.front(), kFormatVersion));
  }
  sqlite3_busy_timeout(database_, 2000);
  MUSTER_RETURN_IF_ERROR(Run("PRAGMA journal_mode = WAL").status());
  MUSTER_RETURN_IF_ERROR(Run("PRAGMA synchronous = FULL").status());
  if (version == kFormatVersion) return absl::OkStatus();
  return Transact([&] {
    for (const char* table : kSchema) MUSTER_RETURN_IF_ERROR(Run(table).status());
    return Run(absl::StrCat("PRAGMA user_version = ", kFormatVersion).c_str()).status();
  });
}

absl::StatusOr<std::vector<std::string>> StateStore::Run(const char* sql,
                                                         const std::vector<Argument>& arguments) {
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(database_, sql, -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int i = 0; code == SQLITE_OK && i < std::ssize(arguments); ++i) {
    if (const auto* number = std::get_if<int64_t>(&arguments[i])) {
      code = sqlite3_bind_int64(statement, i + 1, *number);
    } else if (const auto* text = std::get_if<std::string>(&arguments[i])) {
      code =
          sqlite3_bind_text64(statement, i + 1, text->data(), text->size(), nullptr, SQLITE_UTF8);
    } else {
      const std::string& bytes = std::get<Bytes>(arguments[i]).bytes;
      code = sqlite3_bind_blob64(statement, i + 1, bytes.data(), bytes.size(), nullptr);
    }
  }
  std::vector<std::string> rows;
  if (code == SQLITE_OK) {
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, 0));
      rows.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, 0));
    }
  }
  if (code == SQLITE_DONE) return rows;
  return absl::UnavailableError(
      absl::StrCat("the coordinator's database failed: ", sqlite3_errmsg(database_)));
}

template <typename Message>
absl::StatusOr<std::vector<Message>> StateStore::Select(const char* sql,
                                                        const std::vector<Argument>& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> rows, Run(sql, arguments));
  std::vector<Message> messages;
  for (const std::string& row : rows) {
    if (!messages.emplace_back().ParseFromString(row)) {
      return absl::DataLossError("the coordinator's database holds a damaged record");
    }
  }
  return messages;
}

absl::Status StateStore::Transact(const std::function<absl::Status()>& writes) {
  MUSTER_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE").status());
  absl::Status status = writes();
  if (status.ok()) status = Run("COMMIT").status();
  if (!status.ok()) Run("ROLLBACK").IgnoreError();  // SQLite may have rolled back already.
  return status;
}

absl::Status StateStore::Save(const v1::StoredJob& job, std::span<const v1::Event> events,
                              const Submission* submission) {
  const std::string& id = job.job().job_id();
  const Bytes state{job.SerializeAsString()};
  return Transact([&] {
    if (submission == nullptr || submission->request_id.empty()) {
      MUSTER_RETURN_IF_ERROR(Run("UPDATE jobs SET job = ? WHERE id = ?", {state, id}).status());
    } else {
      MUSTER_RETURN_IF_ERROR(Run("INSERT INTO jobs (id, request_id, job) VALUES (?, ?, ?)",
                                 {id, submission->request_id, state})
                                 .status());
    }
    if (submission != nullptr) {
      MUSTER_RETURN_IF_ERROR(Run("INSERT OR REPLACE INTO plans VALUES (?, ?)",
                                 {id, Bytes{submission->plan.SerializeAsString()}})
                                 .status());
    }
    for (const v1::Event& event : events) {
      MUSTER_RETURN_IF_ERROR(Run("INSERT INTO events VALUES (?, ?, ?)",
                                 {id, event.seq(), Bytes{event.SerializeAsString()}})
                                 .status());
    }
    return absl::OkStatus();
  });
}

absl::Status StateStore::Delete(const std::string& job_id) {
  return Transact([&] {
    MUSTER_RETURN_IF_ERROR(Run("DELETE FROM events WHERE job_id = ?", {job_id}).status());
    MUSTER_RETURN_IF_ERROR(Run("DELETE FROM plans WHERE job_id = ?", {job_id}).status());
    return Run("DELETE FROM jobs WHERE id = ?", {job_id}).status();
  });
}

absl::StatusOr<std::vector<v1::StoredJob>> StateStore::Jobs(const std::string& prefix) {
  // Ids are lower-case letters and digits, all of which sort before "~".
  return Select<v1::StoredJob>("SELECT job FROM jobs WHERE id >= ? AND id < ? ORDER BY number",
                               {prefix, prefix + "~"});
}

absl::StatusOr<std::optional<v1::StoredJob>> StateStore::JobOfRequest(
    const std::string& request_id) {
  MUSTER_ASSIGN_OR_RETURN(
      auto jobs, Select<v1::StoredJob>("SELECT job FROM jobs WHERE request_id = ?", {request_id}));
  if (jobs.empty()) return std::nullopt;
  return std::move(jobs.front());
}

absl::StatusOr<v1::JobPlan> StateStore::Plan(const std::string& job_id) {
  MUSTER_ASSIGN_OR_RETURN(auto plans,
                          Select<v1::JobPlan>("SELECT plan FROM plans WHERE job_id = ?", {job_id}));
  if (plans.empty()) return absl::DataLossError("the database has no plan for job " + job_id);
  return std::move(plans.front());
}

absl::StatusOr<std::vector<v1::Event>> StateStore::Events(const std::string& job_id, int64_t after,
                                                          int64_t limit) {
  return Select<v1::Event>(
      "SELECT event FROM events WHERE job_id = ? AND seq > ? ORDER BY seq LIMIT ?",
      {job_id, after, limit});
}

}  // namespace muster
