#pragma once

#include <optional>
#include <string>

#include "client/sources/api/cells.h"
#include "client/sources/api/table.h"
#include "core/data/dates.h"

namespace muster {

// The detector of a source's locale conventions, which one cell may not show: whether 1,234 has a
// decimal comma, and whether 01/02/2024 has the day first. A column's own values decide, then those
// of the other columns, then earlier rows that had the same delimiter, and then the training
// source. It borrows all that it is given. One thread at a time may call it.
class Conventions {
 public:
  Conventions(const SourceSpec& spec, Notes& notes) : spec_(spec), notes_(notes) {}

  void BeginChunk(const Table& table);

  // DecimalMark and OrderOfDates return the convention of `cells`, which are those of `column` in
  // the table's chunk. They return nullopt if it makes no difference to those cells, and an error
  // if it does and nothing decides it.
  absl::StatusOr<std::optional<char>> DecimalMark(Table& table, int column, CellSpan cells);
  absl::StatusOr<std::optional<DayOrder>> OrderOfDates(Table& table, int column, CellSpan cells);

  bool has_decimal_commas() const {
    return spec_.decimal ? spec_.decimal == ',' : comma_.earlier == true;
  }

  // Parses a date by the spec's `date_format` if the cell fits that, and otherwise by `order`.
  std::optional<Date> ReadDate(std::string_view cell, DayOrder order) const;
  bool FitsDateFormat(std::string_view cell) const;

  // What is known of one yes-or-no choice, such as whether dates have the day first.
  struct Clues {
    std::optional<bool> earlier;
    bool surveyed = false;  // Whether `any_yes` and `any_no` cover all the chunk's columns.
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
