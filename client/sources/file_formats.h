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

// Adds the columns that the folders just above a file give it, as in "sales/year=2024/0.parquet".
TableOr WithPartitions(const std::string& path, TableOr table);

}  // namespace muster
