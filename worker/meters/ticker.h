#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace muster {

// A periodic timer: starts a thread that calls `tick` after `first`, and again after each pause
// that `tick` returns. Destroying the thread stops it.
inline std::jthread StartTicker(std::chrono::milliseconds first,
                                std::function<std::chrono::milliseconds()> tick) {
  return std::jthread([pause = first, tick = std::move(tick)](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    while (!never.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }))
      pause = tick();
  });
}

}  // namespace muster
