#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/image/decode.h"
#include "core/image/resize.h"

// Turns an image's file into a model's input: decoded, cropped, augmented and normalised. Each
// augmentation draws as torchvision's does; docs/images.md names them.
namespace muster {

// A random box, by its share of the image's area and its ratio of width to height.
struct RandomBox {
  std::array<double, 2> scale{};
  std::array<double, 2> ratio{};
};

// How far each may change at most: the first three by a factor, and the hue by a share of a turn.
struct ColorJitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};

// The augmentations of training, in the order in which they apply.
struct Augmentations {
  std::optional<RandomBox> resized_crop;
  int padding = 0;
  double flip_chance = 0;
  double jitter_chance = 0;
  ColorJitter jitter;
  double erase_chance = 0;
  RandomBox erase;
};

struct ImageRecipe {
  ImageSize size;
  int resize = 0;    // The short side before the centre is cropped. If 0, it just covers `size`.
  int channels = 3;  // 1 is grey.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
  Augmentations augment;

  int values() const { return channels * size.width * size.height; }
};

// Applies recipes, and keeps its buffers between calls. One thread at a time may call it.
class ImageMaker {
 public:
  // Writes the recipe's values, by channel, row and column. `key` decides every random choice.
  // Errors are those of DecodeImage.
  absl::Status Make(std::string_view file, const ImageRecipe& recipe, uint64_t key,
                    std::span<float> out);

 private:
  Picture picture_;
  std::vector<Pixel> pixels_;
  std::vector<Pixel> shifted_;
};

}  // namespace muster
