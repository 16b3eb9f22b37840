#pragma once

#include <functional>

namespace muster {

// Starts the thread that answers Ctrl-C and the other stop signals. Call it before any other
// starts. With no OnInterrupt in force, a signal ends the process with 128 plus its number.
void CatchInterrupts();

// While it lives, the next stop signal calls `handler` instead, on a new thread. The one after that
// ends the process, even if the handler is still running.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void(int signal)> handler);
  ~OnInterrupt();
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
};

// Ends the process at once, as `signal` would have.
[[noreturn]] void ExitBySignal(int signal);

}  // namespace muster
