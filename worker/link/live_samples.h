#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/wire/segments.h"
#include "engine/api/feed.h"
#include "engine/samples/row_samples.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The data loader for a live source. A thread that it owns asks the coordinator for segments, and
// loads those that come next. An index is a position in the present pass. Only the member's thread
// may call it.
class LiveSamples : public Samples, public Feed {
 public:
  // How it reaches the job's data. Both are called from several threads.
  struct Source {
    std::function<absl::StatusOr<v1::GetSegmentsResponse>(v1::GetSegmentsRequest,
                                                          const std::stop_token&)>
        list;
    std::function<absl::StatusOr<Runs>(const v1::Split&)> open;
  };

  // It borrows `spec`. `seat_end` is requested when the member's seat ends.
  LiveSamples(const v1::JobSpec& spec, const InputShape& shape, Source source,
              std::stop_token seat_end);

  int64_t size() const override { return 0; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;
  void Seek(const ReadPosition& position) override;
  void BeginPass(int64_t pass) override { place_.pass = pass; }
  double waited() const override { return waited_ + (streamed_ ? streamed_->waited() : 0); }

  void Reach(int64_t step, StepPlan& plan) override;
  absl::Status Wait() override;
  absl::Status Refresh(StepPlan& plan) override;
  int64_t checkpoint_step() const override { return checkpoint_step_; }

  // The segments that the coordinator last listed, for a checkpoint.
  SegmentList Segments();

 private:
  // A segment's samples: held in memory or, if they are too many, ready to be streamed.
  struct Data {
    v1::Split split;
    EncodedRows rows;
    Runs runs;
  };
  using DataOr = absl::StatusOr<std::shared_ptr<const Data>>;

  // These run on the loading thread.
  void Run(const std::stop_token& stop);
  DataOr Load(const v1::Split& split);

  // These four need the lock.
  void Take(v1::GetSegmentsResponse listed);
  void Tell(StepPlan& plan);
  // How many of the job's segments should be in hand, counted from its first.
  int64_t Wanted() const;
  const v1::Segment* NextToLoad() const;

  // Makes the segment that holds `position` the one in use, and waits for its data.
  absl::Status Use(int64_t position);
  void StopUsing();

  const v1::JobSpec& spec_;
  const InputShape shape_;
  const Source source_;
  const std::stop_token seat_end_;

  // The member's state.
  ReadPosition place_;
  Segment used_;
  std::shared_ptr<const Data> data_;   // Null if no segment is in use.
  std::unique_ptr<Samples> streamed_;  // Reads `data_`, if that is not held.
  std::vector<int64_t> offsets_;
  int64_t told_revision_ = 0;  // Of the list that the plan has.
  Range quiet_steps_;          // The steps that the loading thread need not hear of.
  double waited_ = 0;

  std::atomic<int64_t> revision_ = 0;
  std::atomic<int64_t> checkpoint_step_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  SegmentList listed_;
  std::map<int64_t, DataOr> loaded_;  // By number.
  std::optional<int64_t> step_;       // Absent until training begins.
  std::optional<int64_t> starved_step_;
  int64_t awaited_ = 0;  // The number of the last segment that Gather has needed.
  absl::Status failure_;

  std::weak_ptr<const Data> last_loaded_;  // The loading thread's.
  std::jthread loader_;                    // Last, so that it stops before the rest is destroyed.
};

}  // namespace muster
