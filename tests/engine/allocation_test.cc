#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/engine/fixtures.h"

namespace {

std::atomic<int64_t> allocations;

void* Counted(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  ++allocations;
  return memory;
}

}  // namespace

// The other forms of new and delete end in these.
void* operator new(size_t size) { return Counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return Counted(std::aligned_alloc(static_cast<size_t>(alignment), size));
}
// A sanitizer's own form of this one would not, and its memory would reach the wrong delete.
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace muster {
namespace {

// Counts the allocations in a pass of 40 steps, less the first, which sizes the buffers.
class StepAllocations : public FitObserver {
 public:
  static int64_t Of(const TestMlp& config, bool fused) {
    std::mt19937 random(1);
    RowSamples samples(config.model.inputs, RandomRows(config.model, 39 * 300 + 7, random));
    const auto engine = MakeEngine(config, fused);
    SoloCollective solo;
    StepAllocations counter;
    Must(Trainer({.plan = StepPlan(
                      {.samples = samples.size(), .batch_size = 300, .steps_per_epoch = 41}),
                  .schedule = {.lr = 0.01}},
                 {*engine, samples, counter})
             .Fit(solo, {}));
    return counter.count_;
  }

  void OnStep(const StepRecord& record) override {
    if (record.step == 1) start_ = allocations;
    if (record.step == 40) count_ = allocations - start_;
  }

 private:
  int64_t start_ = 0;
  int64_t count_ = -1;
};

TEST(AllocationTest, AFusedStepAllocatesNothing) {
  TestMlp config{.model = {.inputs = {.numbers = 10,
                                      .one_hot_columns = 2,
                                      .one_hot_slots = 44,
                                      .embedded_columns = 2,
                                      .embedded_slots = 301},
                           .hidden = {128, 128},
                           .outputs = 7,
                           .dropout = 0.1F,
                           .loss = Loss::kCrossEntropy},
                 .settings = {.optimizer = {.clip_norm = 1}}};
  ASSERT_GT(StepAllocations::Of(config, /*fused=*/false), 0) << "the counter sees the reference's";
  for (config.settings.threads = 1; config.settings.threads <= 2; ++config.settings.threads) {
    EXPECT_EQ(StepAllocations::Of(config, /*fused=*/true), 0)
        << config.settings.threads << " threads";
  }
}

}  // namespace
}  // namespace muster
