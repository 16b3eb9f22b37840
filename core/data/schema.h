#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/data/block.h"
#include "core/data/moments.h"

namespace muster {

// The length of a category's embedding.
inline constexpr int kEmbeddingSize = 16;

// With more categories than this, one-hot inputs give the first layer too much to learn.
inline constexpr size_t kMostOneHot = 100;

// How one column, or one element of a list, becomes model inputs or the target.
struct Feature {
  std::string column;
  ColumnType type = ColumnType::kNumber;
  int element = 0;
  int width = 1;
  std::vector<std::string> categories;  // Empty for a numeric feature.
  bool embedded = false;
  double center = 0;
  double scale = 1;  // 0 for a constant, which is fed as 0 whatever it turns into later.
  double fill = 0;   // Stands in for a missing number, before scaling.
  // Adds an input that is 1 where the number was missing, or a last category for missing values.
  bool flag_missing = false;
  // Of a column that a user's model takes as one tensor. The feature then covers all its elements.
  std::string dtype;
  double clip = 0;        // If above 0, the size that a scaled number nears but never reaches.
  bool by_value = false;  // A user's model gets the classes' own numbers, not their indexes.

  bool tensor() const { return !dtype.empty(); }
  bool categorical() const { return !categories.empty(); }
  // The length of its one-hot run, or its rows in the table of embeddings.
  int slots() const { return static_cast<int>(categories.size()) + (flag_missing ? 1 : 0); }
  // The slot of a category's index, or of NaN for a missing one. -1 if it has none.
  int SlotOf(float index) const {
    if (!std::isnan(index)) return static_cast<int>(index);
    return flag_missing ? slots() - 1 : -1;
  }
  // What an offset from the center is multiplied by.
  double factor() const { return scale == 0 ? 0 : 1 / scale; }
  double Clipped(double z) const { return clip > 0 ? z / std::sqrt(1 + z * z / (clip * clip)) : z; }
  float Scaled(double number) const {
    return scale == 0 ? 0 : static_cast<float>(Clipped((number - center) / scale));
  }
};

// How many inputs of each kind a model has. In order they are the embeddings, the scaled numbers,
// their missing flags and the one-hot runs, each in the order of the features. A category that
// training never saw has a slot of its own: all zeros, which favours none of the others.
struct InputShape {
  int numbers = 0;  // With their flags.
  int one_hot_columns = 0;
  int one_hot_slots = 0;
  int embedded_columns = 0;
  int embedded_slots = 0;

  int categorical_columns() const { return one_hot_columns + embedded_columns; }
  int embedded_inputs() const { return embedded_columns * kEmbeddingSize; }
  int inputs() const { return embedded_inputs() + numbers + one_hot_slots; }
};

struct Schema {
  std::vector<Feature> features;
  Feature target;  // Of the type kNone if there is none.

  bool has_target() const { return target.type != ColumnType::kNone; }
  InputShape Shape() const;
  int outputs() const {
    return target.categorical() ? static_cast<int>(target.categories.size()) : 1;
  }
};

inline bool FitsFloat(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

// A type that a tensor may have. Samples travel as float32, which limits the whole numbers.
struct TensorType {
  std::string_view name;
  bool whole;
  int least;
  int most;
};

inline constexpr std::array<TensorType, 5> kTensorTypes = {{{"float32", false, 0, 0},
                                                            {"int64", true, -(1 << 24), 1 << 24},
                                                            {"int32", true, -(1 << 24), 1 << 24},
                                                            {"uint8", true, 0, 255},
                                                            {"bool", true, 0, 1}}};

// Null for any other name.
const TensorType* FindTensorType(std::string_view name);

// Fits a numeric feature's scaler and filling to the moments of its training values. `scale` is
// the job's data.scale, and `robust` is taken as `standard`.
void FitNumbers(const Moments& moments, std::string_view scale, Feature& feature);

// Scales by the median and the interquartile range of `sample`, which are some of the values that
// `moments` describes, and clips softly. A few stray values then hardly matter.
void FitRobustly(const Moments& moments, std::vector<double> sample, Feature& feature);

// `text` with an ordinary space for each space of any kind, and with none at its ends.
std::string WithPlainSpaces(std::string_view text);

// The name of a category that a column holds as a number: its shortest exact spelling.
std::string CategoryName(double value);

// The number that a category's name spells, if it spells one.
std::optional<double> CategoryNumber(std::string_view name);

// Numbers go by their value, and text by its bytes.
void SortCategories(ColumnType type, std::vector<std::string>& names);

// "true" or "false" for the other ways to spell them, and any other text as it is.
inline std::string_view PlainBoolean(std::string_view text) {
  if (text == "True" || text == "TRUE") return "true";
  return text == "False" || text == "FALSE" ? "false" : text;
}

// The name of the value in a row of a column, which must have one.
std::string CategoryAt(const BlockColumn& column, size_t row);

}  // namespace muster
