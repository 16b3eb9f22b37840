#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "engine/group/gloo_collective.h"
#include "torch/csrc/distributed/c10d/Backend.hpp"
#include "torch/csrc/distributed/c10d/Store.hpp"

// The helpers that the Collectives built on c10d, PyTorch's distributed library, share.
namespace muster {

using Store = c10::intrusive_ptr<c10d::Store>;
using C10dBackend = c10::intrusive_ptr<c10d::Backend>;
// Makes and connects a backend. It may throw, and may still run after its caller has given up.
using MakeBackend = std::function<C10dBackend(const Store&)>;

// An auto-reset event: one thread raises it, and another waits for it. Hold it in a shared_ptr,
// because the raising thread may outlive the waiting one.
class Signal {
 public:
  void Raise() {
    {
      const std::scoped_lock lock(mutex_);
      raised_ = true;
    }
    changed_.notify_one();
  }

  // Waits for Raise, and resets the signal. Returns false if `stop` came first.
  bool Await(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return raised_; });
    return std::exchange(raised_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool raised_ = false;
};

// A Collective whose BeginHostSum wraps the floats in a tensor, and calls BeginSum.
class TensorCollective : public Collective {
 public:
  absl::Status BeginHostSum(const std::shared_ptr<float>& gradients, int64_t size,
                            const GradientLayout& layout) final;
};

// All-reduces that are under way. They cannot be stopped, but after GiveUp they never touch the
// caller's tensors again. Calls throw as LibTorch's do.
class PendingSums {
 public:
  struct Sum {
    at::Tensor values;
    at::Tensor copy;  // Undefined for a sum in place.
    c10::intrusive_ptr<c10d::Work> work;
  };

  // Copies `values` to `device`, and starts an all-reduce of the copy.
  void Begin(c10d::Backend& backend, const at::Tensor& values, at::Device device);
  // Starts an all-reduce of `values` themselves, which are flat and on the CPU.
  void BeginInPlace(c10d::Backend& backend, const at::Tensor& values);
  std::span<const Sum> sums() const { return std::span(sums_).first(count_); }
  // Copies each sum back into its `values`. Call it once all the work has succeeded.
  void Commit();
  // Leaves the memory that is summed in place to the work, and gives its storage new memory. It
  // ends the process if there is none.
  void GiveUp() noexcept;

 private:
  Sum& Add(const at::Tensor& values);

  std::vector<Sum> sums_;  // Those past `count_` keep their memory for the next step.
  size_t count_ = 0;
  // The memory that was given up. All work in place shares it, and so keeps it.
  std::shared_ptr<std::vector<at::DataPtr>> left_ = std::make_shared<std::vector<at::DataPtr>>();
};

// Calls `make` on a thread of its own, because connecting cannot be aborted. `prefix` keeps the
// backend's keys in the rendezvous apart from another's.
absl::StatusOr<C10dBackend> ConnectBackend(const GlooOptions& options, const std::string& prefix,
                                           MakeBackend make);

// Returns the function that makes a Gloo backend with these options.
MakeBackend GlooBackend(const GlooOptions& options);

}  // namespace muster
