#include "worker/search/serve_slot.h"

#include <new>
#include <random>
#include <utility>

#include "core/base/device_names.h"
#include "core/base/logging.h"
#include "core/base/status.h"
#include "engine/device/device.h"
#include "engine/torch/torch_warnings.h"
#include "worker/job/member.h"
#include "worker/search/conclusion.h"
#include "worker/search/trial.h"

namespace muster {
namespace {

void HandInConclusion(const TrialSlot& slot, const v1::Conclusion& conclusion,
                      v1::NextTrialRequest& request) {
  absl::StatusOr<v1::MemberResult> result;
  try {
    result = Conclude(slot, conclusion);
  } catch (const std::bad_alloc&) {
    result = absl::ResourceExhaustedError("the search's model does not fit in memory");
  }
  if (result.ok()) {
    *request.mutable_result() = *std::move(result);
  } else {
    request.set_error(result.status().message());
  }
}

}  // namespace

absl::Status ServeSlot(const TrialSlot& slot) {
  const std::stop_token& end = slot.reader.stop;
  const Log log = Log().Job(slot.reader.seat.job_id());
  const WarningsOnce warnings([&log](const std::string& text) { log.Warning(text); });
  v1::NextTrialRequest request;
  *request.mutable_seat() = slot.reader.seat;
  request.set_slot(slot.number);
  request.set_life(std::random_device()());
  while (!end.stop_requested()) {
    const absl::StatusOr<v1::NextTrialResponse> work = slot.reader.client.NextTrial(request, end);
    if (absl::IsAborted(work.status())) break;
    if (!work.ok()) {  // The coordinator could not store it, and tells the user.
      Pause(absl::Seconds(1), end);
      continue;
    }
    request.clear_done();
    if (work->has_trial()) *request.mutable_trial() = RunTrial(slot, work->trial());
    if (work->has_conclusion()) HandInConclusion(slot, work->conclusion(), request);
    const absl::Status device =
        IsAccelerator(slot.device) ? slot.options.accelerator->CheckHealth() : absl::OkStatus();
    if (device.ok()) continue;
    if (!absl::IsInternal(device)) {  // It is the job's fault, and would befall any other GPU too.
      request.set_error(ExplainAssertion(device));
      slot.reader.client.NextTrial(request, end).IgnoreError();
    }
    return At("the device has failed", device);
  }
  return absl::OkStatus();
}

}  // namespace muster
