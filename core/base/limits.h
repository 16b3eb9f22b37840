#pragma once

#include <cstddef>
#include <cstdint>

// The limits on input that more than one program enforces. docs/limits.md lists them all.
namespace muster {

inline constexpr size_t kMaxSpecBytes = size_t{1} << 20;
inline constexpr size_t kMaxRowBytes = size_t{8} << 20;
inline constexpr size_t kMaxArrowBatchBytes = size_t{1} << 30;
inline constexpr size_t kMaxImageBytes = size_t{32} << 20;
inline constexpr int64_t kMaxImagePixels = 100'000'000;
inline constexpr int kMaxColumns = 20'000;
inline constexpr int kMaxRowValues = 1 << 20;  // A list counts as its length.
inline constexpr int kMaxFeatures = 65'536;    // A tensor counts as one.
inline constexpr int64_t kMaxRows = int64_t{1} << 31;

inline constexpr int64_t kMaxTrials = 100'000;
inline constexpr int kMaxWorkers = 1024;  // Per job.
inline constexpr int kMaxThreads = 1024;  // Per worker.

inline constexpr size_t kMaxCategories = 100'000;  // Per column.
inline constexpr int64_t kMaxParameters = 250'000'000;
inline constexpr size_t kMaxClasses = 10'000;
inline constexpr size_t kMaxSchemaBytes = size_t{16} << 20;

}  // namespace muster
