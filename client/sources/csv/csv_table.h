#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/sources/api/table.h"
#include "client/sources/streams/text_stream.h"

namespace muster {

// CSV that Muster has made of a workbook's sheet, with commas and double quotes.
struct SheetText {
  std::string sheet;
  std::vector<bool> plain_numbers;  // As Table::HasPlainNumbers.
};

// Opens delimited text as a Table, which borrows `spec` and `notes`.
TableOr OpenCsvTable(TextStream text, const SourceSpec& spec, Notes& notes,
                     std::optional<SheetText> made = std::nullopt);

}  // namespace muster
