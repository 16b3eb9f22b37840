#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "muster/v1/stored.pb.h"

// A job's feed: the append-only list of the segments that its live source has given. These are pure
// functions, which say how the list grows and shrinks, and when the job is ready for more.
namespace muster {

// A segment that a client offers. AddSegmentRequest describes the first three members.
struct SegmentOffer {
  std::string dataset;
  int64_t first_row = 0;
  bool ends = false;
  // What PrepareSegment finds.
  v1::Split split;
  int64_t rows = 0;
  int64_t bytes = 0;
};

// The id that the offer's first row is to have, or nullopt if its rows are not needed.
std::optional<int64_t> FirstIdOf(const v1::Feed& feed, const SegmentOffer& offer);

// Adds a prepared offer to the feed, or sets the feed's error if the job cannot go on with it.
void TakeOffer(const v1::JobPlan& plan, SegmentOffer offer, v1::Feed& feed,
               std::vector<std::string>& notices);

// The number of passes whose last segments have come.
int64_t PassesOf(const v1::Feed& feed);

// Whether the feed has all the steps that the job will make.
bool IsComplete(const v1::JobPlan& plan, const v1::Feed& feed);

// Gives up the segments that no step from `step` on needs. Returns whether there were any.
bool ReleaseBefore(const v1::JobPlan& plan, int64_t step, v1::Feed& feed);

// Returns the feed with which a job goes on from a checkpoint. `stored` is the job's own, if it has
// one, and `holds` says whether a segment's data is still there.
v1::Feed ResumedFeed(const v1::JobPlan& plan, const v1::CheckpointHeader& checkpoint,
                     const v1::Feed& stored, const std::function<bool(const v1::Split&)>& holds);

// What a job's workers and the dataset store allow now.
struct FeedPressure {
  int64_t step = 0;    // The steps that training has made.
  int64_t wanted = 0;  // As in GetSegmentsRequest.
  bool starved = false;
  int64_t room = 0;    // The bytes that the store could take.
  int64_t budget = 0;  // The store's whole size.
};

// The flow control of a feed.
struct FeedOrders {
  bool read = false;            // The client should offer another segment.
  int64_t checkpoint_step = 0;  // As in GetSegmentsResponse.
};
FeedOrders OrdersFor(const v1::JobPlan& plan, const v1::Feed& feed, const FeedPressure& pressure);

}  // namespace muster
