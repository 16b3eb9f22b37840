#include <algorithm>
#include <array>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/sources/api/grid_table.h"
#include "client/sources/formats/open_table.h"
#include "libpq-fe.h"

namespace muster {
namespace {

// Type ids from the server's pg_type.
constexpr Oid kBoolean = 16;
constexpr Oid kCharacter = 18;
constexpr Oid kMoney = 790;
constexpr Oid kInterval = 1186;

// Sets the session up for dates in one form, floats that read back exactly, and scans that begin at
// a table's start. The last statement lists the types that hold text, enums among them, and the
// decimal places of money.
constexpr const char* kSetUp =
    "BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; "
    "SET LOCAL extra_float_digits = 3; SET LOCAL synchronize_seqscans = off; "
    "SELECT oid, scale(1::money::numeric) FROM pg_catalog.pg_type WHERE typcategory IN ('S', 'E')";

// The server writes money as its locale does, but always with all its digits.
double AmountOf(std::string_view money, int places) {
  std::string digits = money.find_first_of("-(") == std::string_view::npos ? "" : "-";
  std::ranges::copy_if(money, std::back_inserter(digits), absl::ascii_isdigit);
  return ParseNumber(absl::StrCat(digits, "e-", places), '.').value_or(kMissingNumber);
}

// Returns the seconds in an interval such as "1 year 2 mons -3 days +04:05:06.5", as the server's
// extract(epoch FROM ...) counts them.
double SecondsOf(std::string_view interval) {
  double seconds = 0;
  double count = 0;
  for (std::string_view word : absl::StrSplit(interval, ' ')) {
    if (word.find(':') != std::string_view::npos) {
      const double sign = absl::ConsumePrefix(&word, "-") ? -1 : 1;
      double clock = 0;
      for (const std::string_view part : absl::StrSplit(word, ':')) {
        clock = 60 * clock + ParseNumber(part, '.').value_or(0);
      }
      seconds += sign * clock;
    } else if (const std::optional<double> number = ParseNumber(word, '.')) {
      count = *number;
    } else {
      const double days = word.starts_with("mon") ? 30 : 1;
      seconds += std::exchange(count, 0) * 86'400 * (word.starts_with("year") ? 365.25 : days);
    }
  }
  return seconds + count;  // A number without a unit is infinity.
}

// Refuses a malformed URL before libpq could show its password: libpq's errors quote what they
// cannot parse, and it takes part of an unescaped password for the host.
absl::Status CheckUrl(const std::string& url) {
  char* error = nullptr;
  PQconninfoOption* options = PQconninfoParse(url.c_str(), &error);
  bool sound = options != nullptr;
  for (const PQconninfoOption* option = options; sound && option->keyword != nullptr; ++option) {
    const std::string_view key = option->keyword;
    const std::string_view value = option->val == nullptr ? "" : option->val;
    sound = (key != "host" && key != "port" && key != "dbname") ||
            value.find('@') == std::string_view::npos;
  }
  PQconninfoFree(options);
  PQfreemem(error);
  if (sound) return absl::OkStatus();
  return Invalid(
      "postgres: expected a URL such as postgresql://user@host/database, with no driver after a + "
      "and no parameter that libpq lacks. In a password, write @ as "
      "%40, / as %2F and % as %25, or leave it out and set PGPASSWORD.");
}

// The Table of a PostgreSQL query. It streams the rows in chunked mode, in which libpq holds a few
// at a time.
class PostgresTable : public GridTable {
 public:
  absl::Status Open(const SourceSpec& spec) {
    constexpr int kRowsAtATime = 32;
    description_.name = "postgres";
    description_.dialect = {{"format", "postgres"}};
    MUSTER_RETURN_IF_ERROR(CheckUrl(spec.postgres));
    // The URL overrides what comes before it. Keepalives find a server that has vanished.
    const std::array<const char*, 8> keys = {
        "connect_timeout",           "keepalives_idle", "keepalives_interval", "keepalives_count",
        "fallback_application_name", "dbname",          "client_encoding",     nullptr};
    const std::array<const char*, 8> values = {
        "10", "30", "5", "6", "muster", spec.postgres.c_str(), "UTF8", nullptr};
    link_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
    PGconn* link = link_.get();
    if (PQstatus(link) != CONNECTION_OK) return Failure("cannot connect");
    PQsetNoticeProcessor(link, [](void* /*argument*/, const char* /*message*/) {}, nullptr);

    result_.reset(PQexec(link, kSetUp));
    for (int row = 0; row < PQntuples(result_.get()); ++row) {
      Oid type = 0;
      if (absl::SimpleAtoi(PQgetvalue(result_.get(), row, 0), &type) &&
          absl::SimpleAtoi(PQgetvalue(result_.get(), row, 1), &money_places_)) {
        texts_.insert(type);
      }
    }
    if (PQresultStatus(result_.get()) != PGRES_TUPLES_OK ||
        PQsendQueryParams(link, spec.query.c_str(), 0, nullptr, nullptr, nullptr, nullptr, 0) ==
            0 ||
        PQsetChunkedRowsMode(link, kRowsAtATime) == 0) {
      return Failure("the query failed");
    }
    MUSTER_RETURN_IF_ERROR(Receive());
    for (int c = 0; c < PQnfields(result_.get()); ++c) {
      description_.columns.emplace_back(PQfname(result_.get(), c));
      types_.push_back(PQftype(result_.get(), c));
    }
    return ReadChunk();
  }

  ColumnType DeclaredType(int column) const override {
    if (types_[column] == kMoney || types_[column] == kInterval) return ColumnType::kNumber;
    return texts_.contains(types_[column]) ? ColumnType::kText : ColumnType::kNone;
  }

  bool HasPlainNumbers(int column) const override { return !texts_.contains(types_[column]); }

  absl::StatusOr<int> Numbers(int column, std::vector<double>& numbers) override {
    std::vector<std::string_view> cells;
    MUSTER_RETURN_IF_ERROR(Cells(column, cells));
    numbers.assign(cells.size(), kMissingNumber);
    for (size_t row = 0; row < cells.size(); ++row) {
      if (cells[row].empty()) continue;
      numbers[row] =
          types_[column] == kMoney ? AmountOf(cells[row], money_places_) : SecondsOf(cells[row]);
    }
    return 1;
  }

 private:
  absl::Status Failure(std::string_view what) const {
    const std::vector<std::string_view> words =
        absl::StrSplit(PQerrorMessage(link_.get()), absl::ByAnyChar(" \t\n^"), absl::SkipEmpty());
    return Invalid(description_.name, ": ", what, ": ", absl::StrJoin(words, " "));
  }

  absl::Status Receive() {
    result_.reset(PQgetResult(link_.get()));
    next_ = 0;
    const ExecStatusType status = PQresultStatus(result_.get());
    if (status == PGRES_TUPLES_CHUNK || status == PGRES_TUPLES_OK) return absl::OkStatus();
    if (status != PGRES_FATAL_ERROR)
      return Invalid("postgres: the query must be one statement that returns rows, such as SELECT");
    return Failure(rows_ == 0 ? "the query failed"
                              : "the query failed after " + Count(rows_, "row"));
  }

  absl::StatusOr<std::optional<int64_t>> ReadRow() override {
    while (next_ == PQntuples(result_.get())) {
      // Only PGRES_TUPLES_OK says that the server has sent every row.
      if (PQresultStatus(result_.get()) == PGRES_TUPLES_OK) return std::nullopt;
      MUSTER_RETURN_IF_ERROR(Receive());
    }
    for (int c = 0; c < std::ssize(types_); ++c) {
      std::string_view cell(PQgetvalue(result_.get(), next_, c),
                            PQgetlength(result_.get(), next_, c));
      if (types_[c] == kBoolean && !cell.empty()) cell = cell == "t" ? "true" : "false";
      Put(c, cell);
    }
    ++next_;
    return ++rows_;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> link_{nullptr, PQfinish};
  std::unique_ptr<PGresult, decltype(&PQclear)> result_{nullptr, PQclear};
  std::vector<Oid> types_;
  absl::flat_hash_set<Oid> texts_ = {kCharacter};
  int money_places_ = 2;
  int next_ = 0;  // The next row of `result_`.
  int64_t rows_ = 0;
};

}  // namespace

TableOr OpenPostgresTable(const SourceSpec& spec) {
  auto table = std::make_unique<PostgresTable>();
  MUSTER_RETURN_IF_ERROR(table->Open(spec));
  return table;
}

}  // namespace muster
