#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// A column's values in the narrowest type that holds them exactly; BlockColumn in data.proto gives
// the layout. Equal values give equal bytes.
namespace muster {

enum class Packing : uint8_t { kUint8, kInt16, kFloat32, kFloat64 };

Packing NarrowestPacking(std::span<const double> numbers);

// Appends the bare values, which `packing` must hold.
void AppendPacked(std::span<const double> numbers, Packing packing, std::string& out);

// Both are empty if every value is missing.
std::string PackNumbers(std::span<const double> numbers);
std::string PackCodes(std::span<const int32_t> codes);

// Both return false unless `bytes` holds `count` values. Codes must be below `words`.
bool UnpackNumbers(std::string_view bytes, size_t count, std::vector<double>& numbers);
bool UnpackCodes(std::string_view bytes, size_t count, size_t words, std::vector<int32_t>& codes);

}  // namespace muster
