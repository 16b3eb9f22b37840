#pragma once

#include <optional>
#include <string>

#include "client/sources/cells.h"
#include "client/sources/table.h"
#include "core/dates.h"

namespace muster {

// Settles the two things that one cell may not: whether 1,234 has a decimal comma, and whether
// 01/02/2024 has the day first. A column's own values decide, then those of the other columns and
// of earlier files. It borrows all that it is given.
class Conventions {
 public:
  Conventions(const SourceSpec& spec, Notes& notes) : spec_(spec), notes_(notes) {}

  // For `cells`, which are those of `column` in the table's chunk. Nothing if it makes no
  // difference to them; an error if it does and nothing settles it.
  absl::StatusOr<std::optional<char>> DecimalMark(Table& table, int column, CellSpan cells);
  absl::StatusOr<std::optional<DayOrder>> OrderOfDates(Table& table, int column, CellSpan cells);

  bool has_decimal_commas() const { return spec_.decimal ? spec_.decimal == ',' : comma_ == true; }

  // By `date_format` if the cell fits that.
  std::optional<Date> ReadDate(std::string_view cell, DayOrder order) const;
  bool FitsDateFormat(std::string_view cell) const;

 private:
  const SourceSpec& spec_;
  Notes& notes_;
  // What the source's values have shown so far: a decimal comma, and the day first.
  std::optional<bool> comma_;
  std::optional<bool> day_first_;
};

}  // namespace muster
