#pragma once

#include <string>
#include <vector>

#include "client/sources/formats/xml_archive.h"

namespace muster {

// The most text that a workbook's sheet, or its shared texts, may come to.
inline constexpr size_t kMaxSheetBytes = size_t{512} << 20;

// The parts of an Excel workbook (.xlsx) that its sheets share: the list of sheets, the shared
// strings and the number formats.
struct WorkbookParts {
  struct Sheet {
    std::string name;
    std::string document;
    bool hidden = false;
  };

  // How a cell's style formats a number.
  struct Style {
    bool date = false;
    bool clock = false;
    size_t digits = 0;  // A whole number is padded with zeros to this many digits.
  };

  std::vector<Sheet> sheets;
  std::vector<std::string> texts;
  std::vector<Style> styles;
  bool counts_from_1904 = false;

  static absl::StatusOr<WorkbookParts> Read(const XmlArchive& archive);

  // Formats a number by the style of index `style`, as the text that a CSV file would have.
  std::string Show(double number, size_t style) const;
};

}  // namespace muster
