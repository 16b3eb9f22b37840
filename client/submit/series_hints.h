#pragma once

#include <string>

#include "client/sources/column_reader.h"
#include "muster/v1/spec.pb.h"

// How the sources of a forecasting job are read.
namespace muster {

// Has `source` add columns for each row's UTC offset, file path and file name, where the job or the
// coordinator's checks need them.
void AddFileColumns(const v1::DataSpec& data, SourceSpec& source);

// Returns the type hint for a column whose type is not known from training.
ColumnHint SeriesHint(const v1::DataSpec& data, const std::string& column);

}  // namespace muster
