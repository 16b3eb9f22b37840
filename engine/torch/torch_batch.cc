#include "engine/torch/torch_batch.h"

#include <cstring>

#include "ATen/ops/empty.h"

namespace muster {

TorchBatch TorchBatch::Part(Range rows) const {
  if (rows.size() == this->rows()) return *this;
  const auto cut = [rows](const at::Tensor& all) { return all.narrow(0, rows.begin, rows.size()); };
  TorchBatch part{cut(ids), cut(weights), {}, dropout_keys};
  for (const auto& [name, array] : arrays) part.arrays[name] = cut(array);
  return part;
}

RowPacking::RowPacking(const Batch& example) {
  example.ForEachArray([this]<typename T>(const std::string& name, const T* /*values*/, int width) {
    static_assert(sizeof(T) == sizeof(int32_t));
    arrays_.push_back({name, c10::CppTypeToScalarType<T>::value, halves_, width});
    halves_ += width;
  });
}

void RowPacking::Pack(const Batch& batch, int64_t* rows) const {
  const auto put = [&](int64_t place, const auto* values, int64_t width) {
    for (int64_t row = 0; width > 0 && row < batch.rows(); ++row) {
      std::memcpy(reinterpret_cast<char*>(rows + row * words()) + place * sizeof(int32_t),
                  values + row * width, width * sizeof *values);
    }
  };
  put(0, batch.ids.data(), 1);
  put(kWeightPlace, batch.weights.data(), 1);
  auto array = arrays_.begin();
  batch.ForEachArray([&](const std::string& /*name*/, const auto* values, int width) {
    put((array++)->place, values, width);
  });
}

TorchBatch RowPacking::Unpack(const at::Tensor& rows) const {
  const at::Tensor halves = rows.view(at::kInt);
  TorchBatch batch{rows.select(1, 0), halves.view(at::kFloat).select(1, kWeightPlace)};
  for (const Array& array : arrays_) {
    batch.arrays[array.name] = halves.view(array.type).narrow(1, array.place, array.width);
  }
  return batch;
}

TorchBatch RowPacking::Send(const Batch& batch, at::Device device) {
  const RowPacking packing(batch);
  const at::Tensor rows = at::empty({batch.rows(), packing.words()}, at::kLong);
  packing.Pack(batch, rows.data_ptr<int64_t>());
  return packing.Unpack(rows.to(device));
}

}  // namespace muster
