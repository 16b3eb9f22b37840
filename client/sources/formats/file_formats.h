#pragma once

#include "client/sources/api/table.h"
#include "client/sources/streams/byte_stream.h"
#include "client/sources/streams/text_stream.h"

// The formats among which OpenFileTable chooses.
namespace muster {

TableOr OpenJsonLinesTable(TextStream text, Notes& notes);
TableOr OpenArrowStreamTable(ByteStream bytes);
// These three need a regular file.
TableOr OpenWorkbookTable(const std::string& path, const SourceSpec& spec, Notes& notes);
TableOr OpenArrowFileTable(const std::string& path);
TableOr OpenParquetTable(const std::string& path);

// Adds the columns that the folders just above a file give it, as in "sales/year=2024/0.parquet".
TableOr WithPartitions(const std::string& path, TableOr table);

}  // namespace muster
