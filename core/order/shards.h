#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/order/permutation.h"
#include "core/order/step_plan.h"

namespace muster {

// The shuffled order of a split that is too large to hold.
//
// The split comes in runs: its samples in each block. They are dealt once to lanes, and position p
// of any pass is the (p / kLanes)th sample of lane p % kLanes. So a batch draws on every lane, and
// whoever owns a lane needs the same blocks in every pass. For each pass a lane is cut into windows
// of a few runs, from evenly spaced parts of the file, and each window is permuted. A file sorted
// by label therefore gives mixed batches.
class Lanes {
 public:
  static constexpr int kLanes = 64;
  static constexpr int kPiecesPerWindow = 8;

  // A run's samples, or at the end of a lane, some of them.
  struct Piece {
    int64_t run;
    Range samples;
  };

  struct Window {
    int lane = 0;
    Range offsets;  // In its lane.
    std::vector<Piece> pieces;
    uint64_t key = 0;

    // Sends the pieces' samples, counted in their order, to their places in the window.
    Permutation Places() const { return {offsets.size(), key}; }
    int64_t first_position() const { return offsets.begin * kLanes + lane; }
  };

  // A run may be empty.
  Lanes(std::span<const int64_t> run_sizes, uint64_t seed);

  // The rank of the member, among `members`, that reads a lane.
  static int OwnerOf(int lane, int members) { return lane % members; }

  // How many samples of `lane` come before `position`.
  static int64_t Before(int64_t position, int lane) {
    return (position + kLanes - 1 - lane) / kLanes;
  }

  // In order. None is empty.
  std::vector<Window> Windows(int64_t pass, int lane) const;

 private:
  uint64_t key_;
  std::array<std::vector<Piece>, kLanes> pieces_;
};

}  // namespace muster
