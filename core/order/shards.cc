#include "core/order/shards.h"

#include <algorithm>
#include <numeric>

#include "core/base/hash.h"

namespace muster {

Lanes::Lanes(std::span<const int64_t> run_sizes, uint64_t seed)
    : key_(StreamKey(seed, Stream::kLanes)) {
  std::vector<int64_t> runs;
  for (int64_t run = 0; run < std::ssize(run_sizes); ++run) {
    if (run_sizes[run] > 0) runs.push_back(run);
  }
  const int64_t samples = std::reduce(run_sizes.begin(), run_sizes.end());
  // Runs are dealt like cards. Lanes must be of exact lengths, so what overfills one starts the
  // next.
  int lane = 0;
  int64_t room = Before(samples, lane);
  for (size_t hand = 0; hand < kLanes; ++hand) {
    for (size_t i = hand; i < runs.size(); i += kLanes) {
      for (Range taken; taken.end < run_sizes[runs[i]]; room -= taken.size()) {
        if (room == 0) room = Before(samples, ++lane);
        taken = {taken.end, std::min(run_sizes[runs[i]], taken.end + room)};
        pieces_.at(lane).push_back({runs[i], taken});
      }
    }
  }
  for (std::vector<Piece>& pieces : pieces_) std::ranges::sort(pieces, {}, &Piece::run);
}

std::vector<Lanes::Window> Lanes::Windows(int64_t pass, int lane) const {
  const std::vector<Piece>& pieces = pieces_.at(lane);
  const uint64_t key = Draw(Draw(key_, pass), lane);
  const int64_t count = (std::ssize(pieces) + kPiecesPerWindow - 1) / kPiecesPerWindow;
  std::vector<Window> windows(count);
  // Each stretch of `count` neighbouring pieces gives one to each window.
  for (int64_t first = 0; first < std::ssize(pieces); first += count) {
    const Permutation deal(count, Draw(key, count + first));
    for (int64_t i = first; i < std::min(first + count, std::ssize(pieces)); ++i) {
      windows[deal(i - first)].pieces.push_back(pieces[i]);
    }
  }
  int64_t offset = 0;
  for (uint64_t index = 0; Window& window : windows) {
    window.lane = lane;
    window.key = Draw(key, index++);
    window.offsets.begin = offset;
    for (const Piece& piece : window.pieces) offset += piece.samples.size();
    window.offsets.end = offset;
  }
  return windows;
}

}  // namespace muster
