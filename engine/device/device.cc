#include "engine/device/device.h"

#include "ATen/Context.h"
#include "ATen/ops/empty.h"
#include "core/base/status.h"
#include "engine/api/torch_guard.h"
#include "engine/device/cuda_device.h"

namespace muster {

at::Tensor Device::AllocateHostWords(int64_t count) { return at::empty({count}, at::kLong); }
void Device::Upload(const at::Tensor& host, const at::Tensor& target) { target.copy_(host); }
void Device::Download(const at::Tensor& source, const at::Tensor& host) { host.copy_(source); }

std::vector<std::string> ListDevices() {
  std::vector<std::string> names;
  names.reserve(CountCudaDevices() + 1);
  for (int index = 0; index < CountCudaDevices(); ++index) {
    names.push_back(absl::StrCat("cuda:", index));
  }
  if (at::hasMPS()) names.emplace_back("mps");
  return names;
}

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(const std::string& name) {
  return GuardTorch([&]() -> absl::StatusOr<std::shared_ptr<Device>> {
    if (name.starts_with("cuda")) return OpenCudaDevice(name);
    return std::make_shared<Device>(name);
  });
}

}  // namespace muster
