#include "client/terminal/interrupts.h"

#include <unistd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "core/base/stop_signals.h"

namespace muster {
namespace {

struct Handling {
  std::mutex mutex;
  std::function<void(int)> handler;
  std::thread running;
};

// Never destroyed, because the signal thread outlives main.
Handling& TheHandling() {
  static auto* const kHandling = new Handling;
  return *kHandling;
}

}  // namespace

void ExitBySignal(int signal) { _exit(128 + signal); }

void CatchInterrupts() {
  BlockStopSignals();
  std::thread([] {
    Handling& handling = TheHandling();
    while (true) {
      const std::optional<int> signal = WaitForStopSignal();
      if (!signal) continue;
      const std::scoped_lock lock(handling.mutex);
      if (handling.handler == nullptr) ExitBySignal(*signal);
      handling.running = std::thread(std::exchange(handling.handler, nullptr), *signal);
    }
  }).detach();
}

OnInterrupt::OnInterrupt(std::function<void(int)> handler) {
  const std::scoped_lock lock(TheHandling().mutex);
  TheHandling().handler = std::move(handler);
}

OnInterrupt::~OnInterrupt() {
  std::unique_lock lock(TheHandling().mutex);
  TheHandling().handler = nullptr;
  std::thread running = std::move(TheHandling().running);
  lock.unlock();
  if (running.joinable()) running.join();
}

}  // namespace muster
