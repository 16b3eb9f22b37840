#include "coordinator/service/targets_file.h"

#include "core/base/files.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {

absl::Status TargetsFile::Update(const v1::ListWorkersResponse& live) {
  Json groups = Json::array();
  for (const v1::Worker& worker : live.workers()) {
    if (!worker.has_metrics_address()) continue;
    groups.push_back({{"targets", Json::array({worker.metrics_address()})},
                      {"labels", {{"instance", worker.worker()}, {"device", worker.device()}}}});
  }
  std::string text = Dump(groups) + "\n";
  if (path_.empty() || text == written_) return absl::OkStatus();
  MUSTER_RETURN_IF_ERROR(WriteFile(path_, text, Durability::kUnsynced));
  written_ = std::move(text);
  return absl::OkStatus();
}

}  // namespace muster
