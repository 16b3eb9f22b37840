#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/data/features.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Finds two names that may be one name typed in two ways, such as "Yes" and "yes.", or "1" and
// "1.0". Returns the words for a notice about them, or nothing.
std::optional<std::string> FindNearDuplicates(const std::vector<std::string>& names);

// Adds a notice for each way in which a schema, fitted on `rows` rows, may not be what the user
// meant.
void NoteSuspectColumns(const Schema& schema, const v1::DataSpec& data, int64_t rows,
                        std::vector<std::string>& notices);

}  // namespace muster
