#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <new>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/status.h"
#include "core/base/stopwatch.h"

namespace muster {

// A prefetch queue. It owns a thread that produces items, at most `depth` ahead of the one thread
// that consumes them. Destruction waits for the item that is being made.
template <typename T>
class ReadAhead {
 public:
  // Returns the next item, or nullopt at the end. It is not called again after that, or after an
  // error.
  using Produce = std::function<absl::StatusOr<std::optional<T>>()>;

  ReadAhead(size_t depth, Produce produce)
      : depth_(depth),
        produce_(std::move(produce)),
        producer_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Waits for the next item. Fails with the producer's error, or past the last item with
  // OUT_OF_RANGE.
  absl::StatusOr<T> Next() {
    std::unique_lock lock(mutex_);
    if (items_.empty()) {
      const Stopwatch waiting;
      changed_.wait(lock, [this] { return !items_.empty() || !end_.ok(); });
      waited_ += waiting.Seconds();
      if (items_.empty()) return end_;
    }
    T item = std::move(items_.front());
    items_.pop_front();
    changed_.notify_all();
    return item;
  }

  // The seconds for which Next has waited.
  double waited() const { return waited_; }

 private:
  absl::StatusOr<std::optional<T>> Make() {
    try {
      return produce_();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("there is no memory left to read data into");
    }
  }

  void Run(const std::stop_token& stop) {
    for (bool more = true; more && !stop.stop_requested();) {
      absl::StatusOr<std::optional<T>> made = Make();
      const absl::Status status = made.status();
      std::optional<T> item = std::move(made).value_or(std::nullopt);
      std::unique_lock lock(mutex_);
      more = item.has_value();
      if (item) {
        items_.push_back(*std::move(item));
      } else {
        end_ = status.ok() ? absl::OutOfRangeError("read past the end of the data") : status;
      }
      changed_.notify_all();
      changed_.wait(lock, stop, [&] { return !more || items_.size() < depth_; });
    }
  }

  const size_t depth_;
  const Produce produce_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<T> items_;
  absl::Status end_;
  double waited_ = 0;
  std::jthread producer_;  // Last, so that it stops before the other members are destroyed.
};

}  // namespace muster
