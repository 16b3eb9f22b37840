#include "coordinator/roster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/wire/logging.h"
#include "core/wording.h"

namespace muster {

const Roster::Worker& Roster::Add(const v1::RegisterRequest& request) {
  Worker worker{.token = absl::Uniform<uint64_t>(random_),
                .device = request.device(),
                .threads = request.threads()};
  for (int number = 0;
       worker.name.empty() || std::ranges::count(workers_, worker.name, &Worker::name) > 0;
       ++number) {
    worker.name = absl::StrCat(request.host(), "-", number);
  }
  Log()
      .Worker(worker.name)
      .Info(absl::StrCat("joined, with ", worker.device, " and ", Count(worker.threads, "thread")));
  return workers_.emplace_back(std::move(worker));
}

void Roster::Remove(uint64_t token) {
  std::erase_if(workers_, [token](const Worker& worker) { return worker.token == token; });
}

Roster::Worker* Roster::Find(uint64_t token) {
  const auto found = std::ranges::find(workers_, token, &Worker::token);
  return found == workers_.end() ? nullptr : &*found;
}

}  // namespace muster
