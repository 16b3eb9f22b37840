#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/base/status.h"
#include "core/data/features.h"

// A mini-batch of samples, as a data loader hands it to a model.
namespace muster {

// The names of the arrays in a batch of table rows; see EncodedRows.
inline constexpr std::string_view kNumbersArray = "numbers";
inline constexpr std::string_view kCategoriesArray = "categories";
inline constexpr std::string_view kTargetArray = "target";
// The name of the array that holds a column's decoded images.
inline std::string ImageArray(std::string_view column) { return "image " + std::string(column); }

// One worker's slice of a step: named arrays with a row per sample. It may have no rows. Filling a
// batch again reuses its memory.
class Batch {
 public:
  std::vector<uint64_t> ids;
  std::vector<float> weights;  // A sample of weight 0 is masked: it adds no loss and no gradient.

  std::vector<Item> items;  // As in EncodedRows.
  // For each ragged list, the number of values to pad it to: the most in the whole step's batch.
  std::vector<int64_t> longest;

  int64_t rows() const { return std::ssize(ids); }
  int64_t items_per_row() const { return rows() == 0 ? 0 : std::ssize(items) / rows(); }
  const Item& ItemOf(int64_t row, int64_t item) const {
    return items[row * items_per_row() + item];
  }

  // Sets `longest` from this batch's own rows.
  void MeasureLists() {
    for (int64_t list = 0; int64_t& most : longest) {
      most = 0;
      for (int64_t row = 0; row < rows(); ++row)
        most = std::max(most, std::ssize(*ItemOf(row, list)) / int64_t{sizeof(float)});
      ++list;
    }
  }

  // Makes room for `width` values a row under `name`. Size `ids` first.
  template <typename T>
  std::span<T> Reserve(std::string_view name, int width) {
    auto array = std::ranges::find(arrays_, name, &Array::name);
    if (array == arrays_.end()) {
      array = arrays_.insert(array, Array{std::string(name), std::vector<T>()});
    }
    array->width = width;
    auto& values = std::get<std::vector<T>>(array->values);
    values.resize(rows() * width);
    return values;
  }

  // Returns the values per row of the array `name`, or 0 if there is no such array.
  int WidthOf(std::string_view name) const {
    const auto array = std::ranges::find(arrays_, name, &Array::name);
    return array == arrays_.end() ? 0 : array->width;
  }

  // Returns the values of the array `name`, or an error unless it has this type and width.
  template <typename T>
  absl::StatusOr<const T*> Find(std::string_view name, int width) const {
    const auto array = std::ranges::find(arrays_, name, &Array::name);
    const auto* values =
        array == arrays_.end() ? nullptr : std::get_if<std::vector<T>>(&array->values);
    if (values == nullptr || std::ssize(*values) != rows() * width) {
      return Invalid("the batch has no array \"", name, "\" of the type and width (", width,
                     ") that the model takes");
    }
    return values->data();
  }

  // Calls `visit(name, values, width)` on each array, in the order in which they were first made.
  template <typename Visit>
  void ForEachArray(const Visit& visit) const {
    for (const Array& array : arrays_) {
      std::visit([&](const auto& values) { visit(array.name, values.data(), array.width); },
                 array.values);
    }
  }

  // Replaces this batch's samples with the given rows of `from`.
  void CopyRows(const Batch& from, std::span<const int64_t> rows) {
    const auto copy = [rows](const auto& values, int width, auto* to) {
      for (const int64_t row : rows) to = std::copy_n(values.data() + row * width, width, to);
    };
    ids.resize(rows.size());
    weights.resize(rows.size());
    copy(from.ids, 1, ids.data());
    copy(from.weights, 1, weights.data());
    items.resize(rows.size() * from.items_per_row());
    copy(from.items, static_cast<int>(from.items_per_row()), items.data());
    longest = from.longest;
    for (const Array& array : from.arrays_) {
      std::visit(
          [&]<typename T>(const std::vector<T>& values) {
            copy(values, array.width, Reserve<T>(array.name, array.width).data());
          },
          array.values);
    }
  }

 private:
  struct Array {
    std::string name;
    std::variant<std::vector<float>, std::vector<int32_t>> values;
    int width = 0;
  };

  std::vector<Array> arrays_;
};

}  // namespace muster
