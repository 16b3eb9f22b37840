#pragma once

#include <optional>
#include <string_view>

// What the text of one cell means. Cells are already trimmed.
namespace muster {

bool IsUtf8(std::string_view text);

bool IsMissing(std::string_view cell);

// A number beyond double's range becomes an infinity, which is refused later with its row.
std::optional<double> ParseNumber(std::string_view cell);

// Whether it is digits with commas, such as "3,14" or "1,000.5".
bool IsNumberWithCommas(std::string_view cell);

}  // namespace muster
