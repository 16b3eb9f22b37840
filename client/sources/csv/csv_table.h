#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/sources/api/table.h"
#include "client/sources/streams/text_stream.h"

namespace muster {

// Describes CSV text that Muster has made of a workbook's sheet, with commas and double quotes.
struct SheetText {
  std::string sheet;
  std::vector<bool> plain_numbers;  // Table::HasPlainNumbers, for each column.
};

// Opens delimited text as a Table, which borrows `spec` and `notes`. `made` is given for the text
// of a workbook's sheet.
TableOr OpenCsvTable(TextStream text, const SourceSpec& spec, Notes& notes,
                     std::optional<SheetText> made = std::nullopt);

}  // namespace muster
