#include <filesystem>

#include "arrow/util/uri.h"
#include "client/sources/api/grid_table.h"
#include "client/sources/formats/open_table.h"
#include "sqlite3.h"

namespace muster {
namespace {

// The Table of a SQLite query. SQLite keeps no type for a column, so its values are read as a CSV
// file's are.
class SqliteTable : public GridTable {
 public:
  absl::Status Open(const SourceSpec& spec) {
    description_.name = spec.sqlite;
    description_.dialect = {{"format", "sqlite"}};
    MUSTER_RETURN_IF_ERROR(Connect(spec.sqlite, SQLITE_OPEN_READONLY));
    MUSTER_RETURN_IF_ERROR(BypassLog());

    const char* rest = spec.query.c_str();
    MUSTER_ASSIGN_OR_RETURN(query_, Prepare(rest));
    const absl::StatusOr<Statement> second = Prepare(rest);
    if (query_ == nullptr || !second.ok() || *second != nullptr ||
        sqlite3_stmt_readonly(query_.get()) == 0 || sqlite3_column_count(query_.get()) == 0) {
      return Invalid(spec.sqlite,
                     ": the query must be one statement that only reads, such as SELECT");
    }
    for (int c = 0; c < sqlite3_column_count(query_.get()); ++c) {
      description_.columns.emplace_back(sqlite3_column_name(query_.get(), c));
    }
    return ReadChunk();
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  absl::Status Failure(std::string_view what) const {
    return Invalid(description_.name, ": ", what, ": ", sqlite3_errmsg(database_.get()));
  }

  absl::Status Connect(const std::string& name, int flags) {
    constexpr int kBusyMilliseconds = 10'000;
    sqlite3* database = nullptr;
    const int opened = sqlite3_open_v2(name.c_str(), &database, flags, nullptr);
    database_.reset(database);
    if (opened != SQLITE_OK) return Failure("it cannot be opened");
    sqlite3_busy_timeout(database, kBusyMilliseconds);
    // Without this setting, a misspelt "column" would be taken for a string literal.
    sqlite3_db_config(database, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
    return absl::OkStatus();
  }

  // Even to read a database in WAL mode, SQLite makes files beside it. Where it cannot, and there
  // is no log, the file is read as it is, and must not change meanwhile.
  absl::Status BypassLog() {
    const int code =
        sqlite3_exec(database_.get(), "PRAGMA schema_version", nullptr, nullptr, nullptr);
    if (code != SQLITE_READONLY && code != SQLITE_CANTOPEN) return absl::OkStatus();
    std::error_code error;
    const std::string path = std::filesystem::canonical(description_.name, error);
    if (std::filesystem::file_size(path + "-wal", error) > 0 && !error) {
      return Invalid(description_.name,
                     ": it has changes in a write-ahead log, which SQLite reads ",
                     "only where it may write. Copy the database and its -wal to such a folder.");
    }
    unlocked_stamp_ = Stamp();
    return Connect("file:" + arrow::util::UriEscape(path) + "?immutable=1",
                   SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
  }

  std::string Stamp() const { return SourceSpec{.paths = {description_.name}}.FileStamps(); }

  // Takes the first statement from `sql`. It is null if there is none.
  absl::StatusOr<Statement> Prepare(const char*& sql) const {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, &sql) != SQLITE_OK)
      return Failure("the query failed");
    return Statement(statement, sqlite3_finalize);
  }

  absl::StatusOr<std::optional<int64_t>> ReadRow() override {
    sqlite3_stmt* query = query_.get();
    const int stepped = sqlite3_step(query);
    if (stepped != SQLITE_ROW && !unlocked_stamp_.empty() && unlocked_stamp_ != Stamp()) {
      return Invalid(description_.name,
                     ": it changed while it was read, and cannot be locked in a ",
                     "folder that cannot be written to. Try again.");
    }
    if (stepped == SQLITE_DONE) return std::nullopt;
    if (stepped != SQLITE_ROW) return Failure("the query failed after " + Count(rows_, "row"));
    for (int c = 0; c < std::ssize(description_.columns); ++c) {
      const int type = sqlite3_column_type(query, c);
      if (type == SQLITE_FLOAT) {
        PutNumber(c, sqlite3_column_double(query, c));  // SQLite's own text would round it.
      } else if (type != SQLITE_NULL) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(query, c));
        Put(c, {text, static_cast<size_t>(sqlite3_column_bytes(query, c))});
      }
    }
    return ++rows_;
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  Statement query_{nullptr, sqlite3_finalize};
  int64_t rows_ = 0;
  std::string unlocked_stamp_;  // Empty if SQLite guards against writers.
};

}  // namespace

TableOr OpenSqliteTable(const SourceSpec& spec) {
  auto table = std::make_unique<SqliteTable>();
  MUSTER_RETURN_IF_ERROR(table->Open(spec));
  return table;
}

}  // namespace muster
