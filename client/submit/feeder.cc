#include "client/submit/feeder.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "client/sources/api/cells.h"
#include "client/terminal/terminal.h"

namespace muster {

// All that the reading thread uses, since it may outlive the Feeder.
struct Feeder::Shared {
  Cluster cluster;
  std::stop_source stop;
  std::mutex mutex;
  std::condition_variable_any changed;
  int64_t wanted = 0;

  bool AwaitWanted(int64_t offer) {
    std::unique_lock lock(mutex);
    return changed.wait(lock, stop.get_token(), [&] { return wanted >= offer; }) &&
           !stop.stop_requested();
  }

  void Read(LiveSource& source, v1::AddSegmentRequest offer, int64_t next_row) {
    constexpr size_t kMostErrorBytes = 2000;
    const std::stop_callback close(stop.get_token(), [&source] { source.Stop(); });
    for (; offer.error().empty() && AwaitWanted(offer.offer());
         offer.set_offer(offer.offer() + 1)) {
      const absl::StatusOr<LiveSource::Sent> sent = source.SendNext(cluster, next_row);
      if (!sent.ok() && stop.stop_requested()) return;
      const LiveSource::Sent segment = sent.value_or(LiveSource::Sent());
      offer.set_dataset(segment.upload.dataset());
      offer.set_first_row(segment.first_row);
      offer.set_ends(segment.ends);
      *offer.mutable_notices() = segment.upload.notices();
      offer.set_error(ValidUtf8(std::string(sent.status().message().substr(0, kMostErrorBytes))));
      const absl::StatusOr<v1::AddSegmentResponse> added = cluster.AddSegment(offer);
      if (!added.ok()) return Tell(absl::StrCat("cannot feed the job: ", added.status().message()));
      next_row = added->next_row();
    }
  }
};

Feeder::Feeder(const Cluster& cluster, std::shared_ptr<LiveSource> source,
               const v1::AddSegmentRequest& next, int64_t next_row)
    : shared_(new Shared{cluster}) {
  follower_ = std::jthread([shared = shared_, next] {
    const auto take = [&](int64_t wanted) {
      const std::scoped_lock lock(shared->mutex);
      shared->wanted = wanted;
      shared->changed.notify_all();
    };
    // Whoever follows the job's events reports a coordinator that has gone for good.
    shared->cluster.FeedJob(next.job_id(), next.feeder(), shared->stop.get_token(), take)
        .IgnoreError();
    shared->stop.request_stop();
  });
  reader_ = std::make_shared<std::thread>(
      [shared = shared_, source = std::move(source), next, next_row]() mutable {
        shared->Read(*source, next, next_row);
        shared->stop.request_stop();
        source.reset();
      });
}

Feeder::~Feeder() {
  shared_->stop.request_stop();
  FinishOrAbandon([reader = reader_] { reader->join(); });
}

}  // namespace muster
