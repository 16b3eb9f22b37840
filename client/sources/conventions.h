#pragma once

#include <optional>
#include <string>

#include "client/sources/api/cells.h"
#include "client/sources/api/table.h"
#include "core/data/dates.h"

namespace muster {

// Settles the two things that one cell may not: whether 1,234 has a decimal comma, and whether
// 01/02/2024 has the day first. A column's own values decide, then those of the other columns, then
// earlier rows that had the same delimiter, and then the training source. It borrows all that it is
// given.
class Conventions {
 public:
  Conventions(const SourceSpec& spec, Notes& notes) : spec_(spec), notes_(notes) {}

  void BeginChunk(const Table& table);

  // For `cells`, which are those of `column` in the table's chunk. Nothing if it makes no
  // difference to them; an error if it does and nothing settles it.
  absl::StatusOr<std::optional<char>> DecimalMark(Table& table, int column, CellSpan cells);
  absl::StatusOr<std::optional<DayOrder>> OrderOfDates(Table& table, int column, CellSpan cells);

  bool has_decimal_commas() const {
    return spec_.decimal ? spec_.decimal == ',' : comma_.earlier == true;
  }

  // By `date_format` if the cell fits that.
  std::optional<Date> ReadDate(std::string_view cell, DayOrder order) const;
  bool FitsDateFormat(std::string_view cell) const;

  // What is known of one choice between two readings.
  struct Clues {
    std::optional<bool> earlier;
    bool surveyed = false;  // The chunk's columns, with these findings.
    bool any_yes = false;
    bool any_no = false;
  };

 private:
  bool IsException(const std::string& column) const;

  const SourceSpec& spec_;
  Notes& notes_;
  Clues comma_;
  Clues day_first_;
  char delimiter_ = 0;
};

}  // namespace muster
