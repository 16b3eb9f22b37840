#pragma once

#include <string>
#include <vector>

#include "core/features.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Adds a notice for each way in which a schema, fitted on `rows` rows, may not be what the user
// meant.
void NoteSuspectColumns(const Schema& schema, const v1::DataSpec& data, int64_t rows,
                        std::vector<std::string>& notices);

}  // namespace muster
