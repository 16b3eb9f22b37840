#include "engine/samples/image_samples.h"

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"

namespace muster {
namespace {

class ImageSamples : public Samples {
 public:
  ImageSamples(std::unique_ptr<Samples> files, ImageDecoding decoding)
      : files_(std::move(files)), decoding_(std::move(decoding)) {
    for (int i = 0; i < decoding_.threads; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }

  int64_t size() const override { return files_->size(); }
  double waited() const override { return waited_ + files_->waited(); }
  int lookahead() const override { return kAhead; }

  void Seek(const ReadPosition& position) override {
    std::unique_lock lock(mutex_);
    for (const Task& task : std::exchange(tasks_, {})) --task.slot->left;
    decoded_.wait(lock,
                  [this] { return std::ranges::count(slots_, 0, &Slot::left) == kAhead + 1; });
    lock.unlock();
    taken_ = announced_;
    pass_ = position.pass;
    files_->Seek(position);
  }

  void BeginPass(int64_t pass) override {
    pass_ = pass;
    files_->BeginPass(pass);
  }

  absl::Status Announce(std::span<const int64_t> indexes) override {
    Slot& slot = slots_.at(announced_ % slots_.size());
    Batch& batch = slot.batch;
    MUSTER_RETURN_IF_ERROR(files_->Gather(indexes, batch));
    ++announced_;
    const uint64_t key = Draw(StreamKey(decoding_.seed, Stream::kImages), pass_);
    const std::scoped_lock lock(mutex_);
    slot.status = absl::OkStatus();
    for (int image = 0; const ImageDecoding::Column& column : decoding_.columns) {
      const int64_t width = column.recipe.values();
      const std::span<float> out =
          batch.Reserve<float>(ImageArray(column.name), static_cast<int>(width));
      for (int64_t row = 0; row < batch.rows(); ++row, ++slot.left) {
        tasks_.push_back({&slot, &column, *batch.ItemOf(row, std::ssize(batch.longest) + image),
                          batch.ids[row], Draw(key, batch.ids[row]),
                          out.subspan(row * width, width)});
      }
      ++image;
    }
    queued_.notify_all();
    return absl::OkStatus();
  }

  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    if (taken_ == announced_) MUSTER_RETURN_IF_ERROR(Announce(indexes));
    Slot& slot = slots_.at(taken_++ % slots_.size());
    std::unique_lock lock(mutex_);
    if (slot.left > 0) {
      const Stopwatch waiting;
      decoded_.wait(lock, [&slot] { return slot.left == 0; });
      waited_ += waiting.Seconds();
    }
    std::swap(batch, slot.batch);
    return slot.status;
  }

 private:
  static constexpr int kAhead = 2;

  // A batch that is being decoded.
  struct Slot {
    Batch batch;
    int64_t left = 0;  // The images that are not done yet.
    absl::Status status;
  };

  // One image. Its key is the same in every column, so that pairs of images are cropped alike.
  struct Task {
    Slot* slot;
    const ImageDecoding::Column* column;
    std::string_view file;
    uint64_t id;
    uint64_t key;
    std::span<float> out;
  };

  void Work(const std::stop_token& stop) {
    ImageMaker maker;
    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, stop, [this] { return !tasks_.empty(); }) && !stop.stop_requested()) {
      const Task task = tasks_.front();
      tasks_.pop_front();
      lock.unlock();
      const absl::Status made = maker.Make(task.file, task.column->recipe, task.key, task.out);
      lock.lock();
      if (!made.ok()) {
        task.slot->status.Update(Invalid("row ", task.id + 1, ", column \"", task.column->name,
                                         "\": the image ", made.message()));
      }
      if (--task.slot->left == 0) decoded_.notify_all();
    }
  }

  const std::unique_ptr<Samples> files_;
  const ImageDecoding decoding_;
  // The calling thread's state. The two counts of batches are also places in the ring of slots.
  int64_t pass_ = 0;
  size_t announced_ = 0;
  size_t taken_ = 0;
  double waited_ = 0;

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable decoded_;
  std::array<Slot, kAhead + 1> slots_;
  std::deque<Task> tasks_;
  std::vector<std::jthread> threads_;  // Last, so that they stop before the rest is destroyed.
};

}  // namespace

std::unique_ptr<Samples> DecodeImages(std::unique_ptr<Samples> files, ImageDecoding decoding) {
  return std::make_unique<ImageSamples>(std::move(files), std::move(decoding));
}

}  // namespace muster
