#include "client/sources/conventions.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "absl/strings/ascii.h"

namespace muster {
namespace {

// How many of a column's cells can be parsed by each reading of a yes-or-no choice.
struct Evidence {
  int64_t only_yes = 0;
  int64_t only_no = 0;
  int64_t neither = 0;
  int64_t doubtful = 0;
  // The first row that the two readings parse to different values.
  std::optional<int64_t> doubtful_row;

  std::optional<bool> Majority() const {
    return only_yes + only_no == 0 ? std::nullopt : std::optional(only_yes > only_no);
  }
};

template <typename Read>
Evidence GatherEvidence(CellSpan cells, const Read& read) {
  constexpr int64_t kEnough = 50;
  Evidence evidence;
  for (int64_t row = 0; row < std::ssize(cells) && evidence.only_yes + evidence.only_no < kEnough;
       ++row) {
    if (double plain = 0; ParseShortInteger(cells[row], plain)) continue;
    const auto yes = read(cells[row], true);
    const auto no = read(cells[row], false);
    if (yes && no) {
      if (yes != no && evidence.doubtful++ == 0) evidence.doubtful_row = row;
    } else if (yes || no) {
      ++(yes ? evidence.only_yes : evidence.only_no);
    } else if (!IsMissingValue(cells[row])) {
      ++evidence.neither;
    }
  }
  return evidence;
}

// Brings `clues` up to date, and returns the reading for `own`, if there is one.
template <typename Read>
std::optional<bool> Decide(const Evidence& own, Table& table, const Read& read,
                           Conventions::Clues& clues) {
  // A few values among many that are doubtful may be strays, so the other columns have a say.
  if (own.doubtful <= 10 * (own.only_yes + own.only_no))
    return own.Majority() ? clues.earlier = own.Majority() : std::nullopt;
  std::vector<std::string_view> cells;
  for (int column = 0; !clues.surveyed && column < std::ssize(table.description().columns);
       ++column) {
    if (!table.Cells(column, cells).ok()) continue;
    const Evidence other = GatherEvidence(cells, read);
    if (other.neither == 0 && other.Majority())
      (other.Majority() == true ? clues.any_yes : clues.any_no) = true;
  }
  clues.surveyed = true;
  if (clues.any_yes && clues.any_no) return std::nullopt;
  if (clues.any_yes || clues.any_no) clues.earlier = clues.any_yes;
  return own.Majority() ? own.Majority() : clues.earlier;
}

std::optional<double> ReadNumber(std::string_view cell, bool comma) {
  return ParseNumber(cell, comma ? ',' : '.');
}

DayOrder OrderOf(bool day_first) { return day_first ? DayOrder::kDayFirst : DayOrder::kMonthFirst; }

std::optional<int64_t> ReadDay(std::string_view cell, bool day_first) {
  const std::optional<Date> date = ParseDate(cell, OrderOf(day_first));
  return date ? std::optional(date->micros) : std::nullopt;
}

std::optional<Date> ParseByFormat(std::string_view cell, const std::string& format) {
  if (format.empty()) return std::nullopt;
  const std::string text(cell);
  std::tm parts{.tm_mday = 1, .tm_year = 70};
  const char* end = strptime(text.c_str(), format.c_str(), &parts);
  if (end != text.c_str() + text.size()) return std::nullopt;
  const int64_t zone = parts.tm_gmtoff;
  const int day = parts.tm_mday;
  const int64_t seconds = timegm(&parts) - zone;
  if (parts.tm_mday != day) return std::nullopt;  // Such as 31 February.
  // strptime takes short fields, and so would find a date in many a plain number.
  std::array<char, 64> again{};
  std::strftime(again.data(), again.size(), format.c_str(), &parts);
  if (std::ranges::all_of(text, absl::ascii_isdigit) && text != again.data()) return std::nullopt;
  Date date{.micros = seconds * kMicrosPerSecond};
  if (format.find("%z") != std::string::npos) date.offset = static_cast<int>(zone);
  return date;
}

std::string Subject(const Table& table, int column, CellSpan cells, int64_t row) {
  return absl::StrCat(table.Where(row), ": in column \"", table.description().columns[column],
                      "\", ", Quoted(cells[row]));
}

char MarkOf(bool comma) { return comma ? ',' : '.'; }

}  // namespace

void Conventions::BeginChunk(const Table& table) {
  const bool alike =
      std::exchange(delimiter_, table.description().delimiter) == table.description().delimiter;
  for (Clues* clues : {&comma_, &day_first_})
    *clues = {.earlier = alike ? clues->earlier : std::nullopt};
}

bool Conventions::IsException(const std::string& column) const {
  return std::ranges::count(spec_.trained.exceptions, column) > 0;
}

absl::StatusOr<std::optional<char>> Conventions::DecimalMark(Table& table, int column,
                                                             CellSpan cells) {
  if (spec_.decimal) return spec_.decimal;
  const Evidence own = GatherEvidence(cells, ReadNumber);
  const bool dotted = !own.Majority() && own.doubtful_row &&
                      cells[*own.doubtful_row].find('.') != std::string_view::npos;
  const std::string& name = table.description().columns[column];
  const std::optional<bool> trained = spec_.trained.decimal_comma;
  if (delimiter_ == 0 && dotted && !trained) return '.';  // A program wrote it.
  const std::optional<bool> comma = Decide(own, table, ReadNumber, comma_);
  if (trained && own.doubtful_row) {
    const bool exception = IsException(name);
    if (!comma || (!own.Majority() && (exception || comma == trained)))
      return MarkOf(*trained != exception);
  }
  if (comma == false) return '.';
  if (comma == true && delimiter_ != ',') return ',';
  // Between commas, decimal commas are rare, and "1,2" may as well be two codes.
  if (comma == true && !dotted) {
    notes_.Add("commas", [&] {
      return absl::StrCat(table.description().name, ": column \"", name,
                          "\" was read with decimal commas; if it holds codes, list it in text");
    });
    return ',';
  }
  if (!own.doubtful_row) return std::nullopt;

  const auto subject = [&] { return Subject(table, column, cells, *own.doubtful_row); };
  if (comma || comma_.any_yes || (delimiter_ != ',' && (delimiter_ == ';' || !dotted))) {
    return Invalid(
        subject(),
        " may have a decimal mark or a thousands mark, and the other values do not settle which. ",
        R"(Set decimal: "," or decimal: ".".)");
  }
  if (delimiter_ != ',' || !dotted) {
    notes_.Add("decimal", [&] {
      return subject() +
             R"( was read with a point as the decimal mark; if that is wrong, set decimal: ",")";
    });
  }
  return '.';
}

absl::StatusOr<std::optional<DayOrder>> Conventions::OrderOfDates(Table& table, int column,
                                                                  CellSpan cells) {
  const std::string& format = spec_.date_format;
  // A format that begins with the year, or names the month, says nothing of dates such as 1/2/2024.
  if (format.find("%m") != std::string::npos && !format.starts_with("%Y"))
    return OrderOf(std::min(format.find("%d"), format.find("%e")) < format.find("%m"));
  const Evidence own = GatherEvidence(cells, ReadDay);
  const std::optional<bool> day_first = Decide(own, table, ReadDay, day_first_);
  if (const std::optional<bool> trained = spec_.trained.day_first; trained && own.doubtful_row) {
    const bool exception = IsException(table.description().columns[column]);
    if (!day_first || (!own.Majority() && exception)) return OrderOf(*trained != exception);
  }
  if (day_first) return OrderOf(*day_first);
  if (!own.doubtful_row) return std::nullopt;
  return Invalid(
      Subject(table, column, cells, *own.doubtful_row),
      " may have the day or the month first, and no date near it tells. Set date_format, as in "
      "\"%d/%m/%Y\" or \"%m/%d/%Y\".");
}

std::optional<Date> Conventions::ReadDate(std::string_view cell, DayOrder order) const {
  const std::optional<Date> date = ParseByFormat(cell, spec_.date_format);
  return date ? date : ParseDate(cell, order);
}

bool Conventions::FitsDateFormat(std::string_view cell) const {
  return ParseByFormat(cell, spec_.date_format).has_value();
}

}  // namespace muster
