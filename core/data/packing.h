#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Packs a column's values into the narrowest type that holds them exactly; BlockColumn in
// data.proto gives the layout. Equal values give equal bytes.
namespace muster {

enum class Packing : uint8_t { kUint8, kInt16, kFloat32, kFloat64 };

Packing NarrowestPacking(std::span<const double> numbers);

// Appends the values without the byte that names their packing. `packing` must hold them exactly.
void AppendPacked(std::span<const double> numbers, Packing packing, std::string& out);

// PackNumbers and PackCodes return an empty string if every value is missing.
std::string PackNumbers(std::span<const double> numbers);
std::string PackCodes(std::span<const int32_t> codes);

// UnpackNumbers and UnpackCodes return false unless `bytes` holds `count` values. Every code must
// be below `words`.
bool UnpackNumbers(std::string_view bytes, size_t count, std::vector<double>& numbers);
bool UnpackCodes(std::string_view bytes, size_t count, size_t words, std::vector<int32_t>& codes);

}  // namespace muster
