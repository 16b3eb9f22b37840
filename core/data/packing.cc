#include "core/data/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/data/block.h"

namespace muster {
namespace {

static_assert(std::endian::native == std::endian::little, "blocks are little-endian");

// Calls `visit` with a value of the packing's type.
template <typename Visit>
auto WithType(Packing packing, const Visit& visit) {
  if (packing == Packing::kUint8) return visit(uint8_t{});
  if (packing == Packing::kInt16) return visit(int16_t{});
  if (packing == Packing::kFloat32) return visit(float{});
  return visit(double{});
}

// Whether no number is a `misfit`. It looks at a stretch at a time, which the compiler vectorizes.
template <typename Misfit>
bool NoneOf(std::span<const double> numbers, const Misfit& misfit) {
  constexpr size_t kStretch = 128;
  for (size_t begin = 0; begin < numbers.size(); begin += kStretch) {
    uint64_t any = 0;
    for (const double number : numbers.subspan(begin, std::min(kStretch, numbers.size() - begin))) {
      any |= misfit(number);
    }
    if (any != 0) return false;
  }
  return true;
}

// Whether all the numbers are whole, at least `least`, and less than 2^`bits` above it.
bool AreWhole(std::span<const double> numbers, double least, int bits) {
  constexpr double kShift = 0x1p52;  // Adding it leaves a whole number in the lowest bits.
  return NoneOf(numbers, [=](double number) {
    const double shifted = number + (kShift - least);
    const double error = shifted - (kShift - least) - number;
    return (std::bit_cast<uint64_t>(error) << 1) |
           ((std::bit_cast<uint64_t>(shifted) - std::bit_cast<uint64_t>(kShift)) >> bits);
  });
}

}  // namespace

Packing NarrowestPacking(std::span<const double> numbers) {
  if (AreWhole(numbers, 0, 8)) return Packing::kUint8;
  if (AreWhole(numbers, -0x1p15, 16)) return Packing::kInt16;
  const bool floats = NoneOf(numbers, [](double number) -> uint64_t {
    return static_cast<float>(number) != number && !std::isnan(number) ? 1 : 0;
  });
  return floats ? Packing::kFloat32 : Packing::kFloat64;
}

void AppendPacked(std::span<const double> numbers, Packing packing, std::string& out) {
  WithType(packing, [&]<typename T>(T) {
    const size_t start = out.size();
    out.resize(start + numbers.size() * sizeof(T));
    char* next = out.data() + start;
    for (const double number : numbers) {
      // Write -0 as 0, and every NaN alike, so that equal values give equal bytes.
      const bool missing = std::is_floating_point_v<T> && std::isnan(number);
      const auto value = static_cast<T>(missing ? kMissingNumber : number + 0.0);
      std::memcpy(next, &value, sizeof(T));
      next += sizeof(T);
    }
  });
}

std::string PackNumbers(std::span<const double> numbers) {
  if (std::ranges::all_of(numbers, [](double number) { return std::isnan(number); })) return "";
  const Packing packing = NarrowestPacking(numbers);
  std::string bytes(1, static_cast<char>(packing));
  AppendPacked(numbers, packing, bytes);
  return bytes;
}

std::string PackCodes(std::span<const int32_t> codes) {
  if (std::ranges::all_of(codes, [](int32_t code) { return code < 0; })) return "";
  std::vector<double> numbers(codes.size());
  std::ranges::transform(codes, numbers.begin(), [](int32_t code) { return code + 1; });
  return PackNumbers(numbers);
}

bool UnpackNumbers(std::string_view bytes, size_t count, std::vector<double>& numbers) {
  if (bytes.empty()) {
    numbers.assign(count, kMissingNumber);
    return true;
  }
  const auto packing = static_cast<Packing>(bytes.front());
  return packing <= Packing::kFloat64 && WithType(packing, [&]<typename T>(T value) {
           if (bytes.size() != 1 + count * sizeof(T)) return false;
           numbers.resize(count);
           const char* next = bytes.data() + 1;
           for (double& number : numbers) {
             std::memcpy(&value, next, sizeof(T));
             number = value;
             next += sizeof(T);
           }
           return true;
         });
}

bool UnpackCodes(std::string_view bytes, size_t count, size_t words, std::vector<int32_t>& codes) {
  codes.assign(count, BlockColumn::kMissing);
  if (bytes.empty()) return true;
  std::vector<double> numbers;
  if (!UnpackNumbers(bytes, count, numbers)) return false;
  for (size_t row = 0; row < count; ++row) {
    const bool known = numbers[row] >= 0 && numbers[row] <= static_cast<double>(words);
    if (!known) return false;
    codes[row] = static_cast<int32_t>(numbers[row]) - 1;
  }
  return true;
}

}  // namespace muster
