#pragma once

#include <string>
#include <vector>

#include "client/sources/formats/xml_archive.h"

namespace muster {

// The most text that a workbook's sheet, or its shared texts, may come to.
inline constexpr size_t kMaxSheetBytes = size_t{512} << 20;

// What the sheets of an .xlsx file share.
struct WorkbookParts {
  struct Sheet {
    std::string name;
    std::string document;
    bool hidden = false;
  };

  // What a style makes of a number.
  struct Style {
    bool date = false;
    bool clock = false;
    size_t digits = 0;  // It is padded with zeros to this many.
  };

  std::vector<Sheet> sheets;
  std::vector<std::string> texts;
  std::vector<Style> styles;
  bool counts_from_1904 = false;

  static absl::StatusOr<WorkbookParts> Read(const XmlArchive& archive);

  // The number in a cell of that style, as the text that a CSV file would have.
  std::string Show(double number, size_t style) const;
};

}  // namespace muster
