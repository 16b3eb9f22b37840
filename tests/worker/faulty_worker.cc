// muster-worker with one fault between its data and its loop, for testing that faults are caught.
//
// MUSTER_FAULT is "KIND SAMPLES BATCH": in the split that has SAMPLES samples, this worker's
// BATCHth batch loses its last sample (drop), has it twice (repeat), has its first again in place
// of it (swap), or never arrives (hang). It prints "fault fired" on standard error when it does so.

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <utility>

#include "worker/command.h"

namespace muster {
namespace {

struct Fault {
  std::string kind;
  int64_t samples = 0;
  int64_t batch = 0;
};

class FaultySamples : public Samples {
 public:
  FaultySamples(std::unique_ptr<Samples> honest, Fault fault)
      : honest_(std::move(honest)), fault_(std::move(fault)) {}

  int64_t size() const override { return honest_->size(); }
  void BeginPass(int64_t pass) override { honest_->BeginPass(pass); }

  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    if (size() != fault_.samples || ++batches_ != fault_.batch)
      return honest_->Gather(indexes, batch);
    std::cerr << "fault fired\n";
    std::vector<int64_t> wrong(indexes.begin(), indexes.end());
    if (fault_.kind == "drop") wrong.pop_back();
    if (fault_.kind == "repeat") wrong.push_back(indexes.back());
    if (fault_.kind == "swap") wrong.back() = wrong.front();
    while (fault_.kind == "hang") pause();
    return honest_->Gather(wrong, batch);
  }

 private:
  std::unique_ptr<Samples> honest_;
  Fault fault_;
  int64_t batches_ = 0;
};

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::Fault fault;
  const char* text = std::getenv("MUSTER_FAULT");
  if (!(std::istringstream(text == nullptr ? "" : text) >> fault.kind >> fault.samples >>
        fault.batch)) {
    std::cerr << "set MUSTER_FAULT to \"KIND SAMPLES BATCH\"\n";
    return 2;
  }
  return muster::RunWorkerCommand(argc, argv, [&fault](std::unique_ptr<muster::Samples> honest) {
    return std::make_unique<muster::FaultySamples>(std::move(honest), fault);
  });
}
