#include "coordinator/series/series_memory.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "core/base/memory.h"
#include "core/base/wording.h"

namespace muster {
namespace {

constexpr double kMaxSeriesBytes = 4e9;
constexpr double kPoolBytes = 128e6;

struct Pool {
  std::mutex mutex;
  std::condition_variable freed;
  double bytes = 0;
  bool exceeded = false;  // One preparation is beyond the pool, and `bytes` leaves it out.
};

Pool& ThePool() {
  static Pool pool;
  return pool;
}

}  // namespace

SeriesMemory::~SeriesMemory() {
  if (beyond_pool_) ReturnFreedMemory();
  Pool& pool = ThePool();
  const std::scoped_lock lock(pool.mutex);
  pool.bytes -= pooled_;
  if (beyond_pool_) pool.exceeded = false;
  pool.freed.notify_all();
}

absl::Status SeriesMemory::Take(double points, size_t covariates) {
  const double more = points * static_cast<double>(sizeof(double) + covariates * sizeof(float));
  if (bytes_ += more; bytes_ > kMaxSeriesBytes) {
    return Invalid("on their grids the series take ", ByteSize(bytes_), ", and the limit is ",
                   ByteSize(kMaxSeriesBytes),
                   ". Look for a stray time, or set a coarser data.series.frequency.");
  }
  Pool& pool = ThePool();
  std::unique_lock lock(pool.mutex);
  while (!beyond_pool_) {
    if (pool.bytes + more <= kPoolBytes) {
      pool.bytes += more;
      pooled_ += more;
      break;
    }
    if (!std::exchange(pool.exceeded, true)) {
      beyond_pool_ = true;
      pool.bytes -= std::exchange(pooled_, 0);
      break;
    }
    if (gone_()) return absl::CancelledError("the caller went away");
    pool.freed.wait_for(lock, std::chrono::milliseconds(50));
  }
  return absl::OkStatus();
}

}  // namespace muster
