#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace muster {

// Calls `tick` on a thread of its own after `first`, and then after each pause that it returns.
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
