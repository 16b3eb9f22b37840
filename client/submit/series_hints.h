#pragma once

#include <string>

#include "client/sources/column_reader.h"
#include "muster/v1/spec.pb.h"

// How the sources of a forecasting job are read.
namespace muster {

// Gives rows the columns of their time's zone and of their file, where the job or its checks need
// them.
void AddFileColumns(const v1::DataSpec& data, SourceSpec& source);

// For a column whose type training has not settled.
ColumnHint SeriesHint(const v1::DataSpec& data, const std::string& column);

}  // namespace muster
