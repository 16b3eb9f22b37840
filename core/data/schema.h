#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data/block.h"
#include "core/data/moments.h"

// A model's schema: how each column becomes inputs or the target, with the fitted scalers and
// vocabularies.
namespace muster {

// The length of a category's embedding.
inline constexpr int kEmbeddingSize = 16;
// The values that the model `tabular` gives a number beside itself.
inline constexpr int kNumberEmbeddingSize = 4;

// With more categories than this, one-hot inputs give the first layer too much to learn.
inline constexpr size_t kMostOneHot = 100;
inline constexpr int kMostBins = 128;

// How one column, or one element of a list, becomes model inputs or the target.
struct Feature {
  std::string column;
  ColumnType type = ColumnType::kNumber;
  int element = 0;                      // The index within a list.
  int width = 1;                        // The length of the column's lists.
  std::vector<std::string> categories;  // Empty for a numeric feature.
  bool embedded = false;
  double center = 0;
  double scale = 1;  // 0 for a constant, which is fed as 0 whatever it turns into later.
  double fill = 0;   // Stands in for a missing number, before scaling.
  // Adds an input that is 1 where the number was missing, or a last category for missing values.
  bool flag_missing = false;
  // The name of a TensorType, if a user's model takes the column as one tensor. The feature then
  // covers all the column's elements.
  std::string dtype;
  double clip = 0;        // If above 0, a soft limit that a scaled number nears but never reaches.
  bool by_value = false;  // A user's model gets the classes' own numbers, not their indexes.
  // If above 0, a tensor's lists may have any multiple of this length. `width` is then the longest.
  int ragged_unit = 0;
  std::vector<float> knots;  // Ascending scaled values that cut the training rows into bins.

  bool tensor() const { return !dtype.empty(); }
  bool ragged() const { return ragged_unit > 0; }
  bool image() const { return type == ColumnType::kImage; }
  bool categorical() const { return !categories.empty(); }
  // The length of the feature's one-hot vector, or its number of rows in the table of embeddings.
  int slots() const { return static_cast<int>(categories.size()) + (flag_missing ? 1 : 0); }
  // The slot for a category's index, where NaN stands for a missing value. Returns -1 if the
  // feature has no slot for missing values.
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
// their missing flags and the one-hot vectors, each in the order of the features. A category that
// training never saw has a slot of its own: all zeros, which favours none of the others.
struct InputShape {
  int numbers = 0;  // Includes the missing flags.
  int one_hot_columns = 0;
  int one_hot_slots = 0;
  int embedded_columns = 0;
  int embedded_slots = 0;
  // The tensors that have no fixed size; see EncodedRows::items.
  int ragged_lists = 0;
  int images = 0;
  int targets = 1;  // The values of a sample's target, unless that is one of the ragged lists.

  int items() const { return ragged_lists + images; }
  int categorical_columns() const { return one_hot_columns + embedded_columns; }
  int embedded_inputs() const { return embedded_columns * kEmbeddingSize; }
  int inputs() const { return embedded_inputs() + numbers + one_hot_slots; }
};

// A model's features and its target.
struct Schema {
  std::vector<Feature> features;
  Feature target;  // Its type is kNone if the model has no target, or has `targets`.
  // A target of several values, as tensors that are joined end to end. A ragged one is alone.
  std::vector<Feature> targets;

  bool has_target() const { return target.type != ColumnType::kNone; }
  InputShape Shape() const;
  int outputs() const {
    return target.categorical() ? static_cast<int>(target.categories.size()) : Shape().targets;
  }
  // For each value of a numeric target, the feature that scales it.
  std::vector<const Feature*> TargetScalers() const;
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

// Returns null if kTensorTypes lacks the name.
const TensorType* FindTensorType(std::string_view name);

// Fits a numeric feature's scaler and fill value to the moments of its training values. `scale` is
// the job's data.scale, and `robust` is taken as `standard`.
void FitScaler(const Moments& moments, std::string_view scale, Feature& feature);

// Fits a robust scaler, which uses the median and the interquartile range of `sample` and clips
// softly, so that a few outliers hardly matter. `sample` is some of the values that `moments`
// describes.
void FitRobustly(const Moments& moments, std::vector<double> sample, Feature& feature);

// Whether a few far values make up most of a deviation. If so, returns `standard` with a center and
// a scale that suit the other values. `sample` is some of the values that it was fitted to.
std::optional<Feature> ScaleWithoutOutliers(const Feature& standard, std::vector<double> sample);

// Gives a scaled numeric feature the knots of up to kMostBins bins, which share `sample` about
// equally. A value that is frequent enough to fill several bins gets just one.
void FitKnots(std::span<const double> sample, Feature& feature);

// `text` with an ordinary space for each space of any kind, and with none at its ends.
std::string WithPlainSpaces(std::string_view text);

// The name of a category that a column holds as a number: its shortest exact spelling.
std::string CategoryName(double value);

// The number that a category's name spells, if it spells one.
std::optional<double> CategoryNumber(std::string_view name);

// Sorts the categories of a column of numbers by value, and those of text by their bytes.
void SortCategories(ColumnType type, std::vector<std::string>& names);

// The texts that a source takes for missing values, unless it is told otherwise.
inline constexpr std::array<std::string_view, 13> kMissingTexts = {
    "", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"};

// "true" or "false" for the other ways to spell them, and any other text as it is.
inline std::string_view PlainBoolean(std::string_view text) {
  if (text == "True" || text == "TRUE") return "true";
  return text == "False" || text == "FALSE" ? "false" : text;
}

// The name of the category in a row of a column. The value must not be missing.
std::string CategoryAt(const BlockColumn& column, size_t row);

}  // namespace muster
