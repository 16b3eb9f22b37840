#include "core/split.h"

namespace muster {

std::vector<uint64_t> Split::Members(Range rows) const {
  std::vector<uint64_t> members;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t rank = whole_ ? row : rank_(row);
    if (rank >= ranks_.begin && rank < ranks_.end) members.push_back(row);
  }
  return members;
}

}  // namespace muster
