#include "coordinator/storage/state_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>

#include <sqlite3.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// Version 2 has the tables of version 1, but its plans have fields that a reader of version 1 would
// ignore.
constexpr int kFormatVersion = 2;

// The blobs are serialized StoredJob, JobPlan and Event messages.
constexpr std::array kSchema = {
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " request_id TEXT NOT NULL UNIQUE, job BLOB NOT NULL)",
    "CREATE TABLE plans (job_id TEXT PRIMARY KEY, plan BLOB NOT NULL)",
    "CREATE TABLE events (job_id TEXT NOT NULL, seq INTEGER NOT NULL, event BLOB NOT NULL,"
    " PRIMARY KEY (job_id, seq)) WITHOUT ROWID"};

}  // namespace

absl::StatusOr<std::unique_ptr<StateStore>> StateStore::Open(const std::filesystem::path& folder,
                                                             bool kept) {
  MUSTER_RETURN_IF_ERROR(MakePrivateFolder(folder));
  MUSTER_ASSIGN_OR_RETURN(File lock, File::Open(folder / "lock", O_RDWR | O_CREAT));
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    return Invalid(folder.string(), " is in use by another coordinator");
  }
  std::unique_ptr<StateStore> store(new StateStore(std::move(lock)));
  const std::filesystem::path file = folder / kFile;
  MUSTER_RETURN_IF_ERROR(At(file.string(), store->Initialize(file)));
  if (!kept) return store;
  // A disk that is full already must not keep the coordinator from starting.
  if (absl::StatusOr<File> file = File::Open(folder / "reserve", O_RDWR | O_CREAT); file.ok()) {
    store->reserve_.emplace(*std::move(file));
  }
  store->Maintain();
  return store;
}

absl::Status StateStore::Snapshot(const std::filesystem::path& folder,
                                  const std::filesystem::path& file) {
  StateStore live(File(-1, ""));
  if (sqlite3_open_v2((folder / kFile).c_str(), &live.database_, SQLITE_OPEN_READONLY, nullptr) !=
      SQLITE_OK) {
    return Invalid((folder / kFile).string(), ": ", sqlite3_errmsg(live.database_));
  }
  sqlite3_busy_timeout(live.database_, 10'000);
  return live.Run("VACUUM INTO ?", {file.string()}).status();
}

void StateStore::Maintain() {
  if (reserve_ && wal_dirty_) wal_dirty_ = !Run("PRAGMA wal_checkpoint(PASSIVE)").ok();
  if (reserve_) reserve_->Fill();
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
  std::error_code error;
  if (const auto blobs = file.parent_path() / "blobs";
      version == 0 && !std::filesystem::is_empty(blobs, error) && !error) {
    return Invalid(
        "it is missing or blank, but the folder has jobs' files. If it was copied, bring ", kFile,
        "-wal too; --backup makes a copy that is whole.");
  }
  sqlite3_busy_timeout(database_, 2000);
  MUSTER_RETURN_IF_ERROR(Run("PRAGMA journal_mode = WAL").status());
  MUSTER_RETURN_IF_ERROR(Run("PRAGMA synchronous = FULL").status());
  if (version == kFormatVersion) return absl::OkStatus();
  return Transact([&] {
    for (const char* table : std::span(kSchema).first(version == 0 ? kSchema.size() : 0)) {
      MUSTER_RETURN_IF_ERROR(Run(table).status());
    }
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

absl::Status StateStore::Transact(const std::function<absl::Status()>& writes, Urgency urgency) {
  const auto attempt = [&] {
    MUSTER_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE").status());
    absl::Status status = writes();
    if (status.ok()) status = Run("COMMIT").status();
    if (!status.ok()) Run("ROLLBACK").IgnoreError();  // SQLite may have rolled back already.
    return status;
  };
  wal_dirty_ = true;
  absl::Status status = failures_.Note(attempt());
  if (status.ok() || urgency == Urgency::kRoutine || !reserve_) return status;
  const auto full = [&] { return absl::StrContains(status.message(), "disk"); };
  for (int tries = 0; full() && reserve_->Release(tries); ++tries) status = attempt();
  reserve_->Fill();  // Refill it before routine writes take the freed space.
  return status;
}

absl::Status StateStore::Save(const v1::StoredJob& job, std::span<const v1::Event> events,
                              const Submission* submission, Urgency urgency) {
  const std::string& id = job.job().job_id();
  const Bytes state{job.SerializeAsString()};
  return Transact(
      [&] {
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
      },
      urgency);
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

std::vector<std::string> DigestsOf(const v1::StoredJob& job) {
  std::vector<std::string> digests(job.uses().begin(), job.uses().end());
  digests.insert(digests.end(), job.outcomes().begin(), job.outcomes().end());
  for (const v1::Segment& segment : job.feed().segments()) {
    for (const std::string& digest : {segment.split().dataset(), segment.split().selection()}) {
      if (!segment.released() && !digest.empty()) digests.push_back(digest);
    }
  }
  return digests;
}

}  // namespace muster
