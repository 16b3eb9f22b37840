#pragma once

#include "client/sources/byte_stream.h"
#include "client/sources/table.h"
#include "client/sources/text_stream.h"

// The formats among which OpenFileTable chooses.
namespace muster {

TableOr OpenCsvTable(TextStream text, const SourceSpec& spec, Notes& notes);
TableOr OpenJsonLinesTable(TextStream text, Notes& notes);
TableOr OpenArrowStreamTable(ByteStream bytes);
// These two need a regular file.
TableOr OpenArrowFileTable(const std::string& path);
TableOr OpenParquetTable(const std::string& path);

}  // namespace muster
