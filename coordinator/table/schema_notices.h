#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/data/features.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Words for a notice, if two names may be one that was typed in two ways: "Yes" and "yes.", or "1"
// and "1.0".
std::optional<std::string> LookAlikes(const std::vector<std::string>& names);

// Adds a notice for each way in which a schema, fitted on `rows` rows, may not be what the user
// meant.
void NoteSuspectColumns(const Schema& schema, const v1::DataSpec& data, int64_t rows,
                        std::vector<std::string>& notices);

}  // namespace muster
