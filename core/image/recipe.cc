#include "core/image/recipe.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/hash.h"
#include "core/base/status.h"

namespace muster {
namespace {

constexpr float kWhite = 255;

// The random numbers of one image.
class Dice {
 public:
  explicit Dice(uint64_t key) : key_(key) {}

  double Between(double least, double most) {
    return least + (most - least) * UnitInterval(Draw(key_, drawn_++));
  }
  int UpTo(int most) { return static_cast<int>(Between(0, most + 1)); }
  bool Chance(double chance) { return Between(0, 1) < chance; }

 private:
  uint64_t key_;
  uint64_t drawn_ = 0;
};

// Returns nullopt if ten tries give no box that fits.
std::optional<Box> DrawBox(const RandomBox& shape, ImageSize image, Dice& dice) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = dice.Between(shape.scale[0], shape.scale[1]) * image.width * image.height;
    const double ratio = std::exp(dice.Between(std::log(shape.ratio[0]), std::log(shape.ratio[1])));
    const auto width = static_cast<int>(std::lrint(std::sqrt(area * ratio)));
    const auto height = static_cast<int>(std::lrint(std::sqrt(area / ratio)));
    if (width < 1 || height < 1 || width > image.width || height > image.height) continue;
    return Box{dice.UpTo(image.width - width), dice.UpTo(image.height - height), width, height};
  }
  return std::nullopt;
}

Box Centred(ImageSize inner, ImageSize outer) {
  const auto margin = [](int spare) { return static_cast<int>(std::lrint(spare / 2.0)); };
  return {margin(outer.width - inner.width), margin(outer.height - inner.height), inner.width,
          inner.height};
}

// The largest box whose ratio is within the shape's range.
Box WidestBox(const RandomBox& shape, ImageSize image) {
  const auto within = [](double side, int most) {
    return static_cast<int>(std::clamp<int64_t>(std::lrint(side), 1, most));
  };
  return Centred({within(image.height * shape.ratio[1], image.width),
                  within(image.width / shape.ratio[0], image.height)},
                 image);
}

Framing FramingOf(const ImageRecipe& recipe, ImageSize image, Dice& dice) {
  const ImageSize size = recipe.size;
  if (const std::optional<RandomBox>& shape = recipe.augment.resized_crop) {
    return {DrawBox(*shape, image, dice).value_or(WidestBox(*shape, image)),
            size,
            {0, 0, size.width, size.height}};
  }
  // Both sides are scaled by `to` over `from`, and rounded down.
  auto [to, from] = int64_t{size.width} * image.height > int64_t{size.height} * image.width
                        ? std::pair(size.width, image.width)
                        : std::pair(size.height, image.height);
  if (recipe.resize > 0)
    std::tie(to, from) = std::pair(recipe.resize, std::min(image.width, image.height));
  const auto scaled = [&](int64_t side) {
    return static_cast<int>(std::min<int64_t>(side * to / from, INT32_MAX / 2));
  };
  const ImageSize resized = {scaled(image.width), scaled(image.height)};
  return {{0, 0, image.width, image.height}, resized, Centred(size, resized)};
}

// Moves the image by up to `padding` each way. What comes in at its edges is black.
void Shift(const std::vector<Pixel>& from, ImageSize size, int padding, Dice& dice,
           std::vector<Pixel>& to) {
  const int right = dice.UpTo(2 * padding) - padding;
  const int64_t down = dice.UpTo(2 * padding) - padding;
  to.assign(from.size(), Pixel{});
  const int count = size.width - std::abs(right);
  for (int64_t row = std::max<int64_t>(0, down);
       count > 0 && row < size.height + std::min<int64_t>(0, down); ++row) {
    std::copy_n(&from[(row - down) * size.width + std::max(0, -right)], count,
                &to[row * size.width + std::max(0, right)]);
  }
}

float GreyOf(Pixel pixel) { return 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]; }

// Moves a pixel away from `grey` by `factor`.
Pixel Stretched(Pixel pixel, float grey, float factor) {
  pixel = grey + (pixel - grey) * factor;
  pixel = pixel < 0 ? 0 : pixel;
  return pixel > kWhite ? kWhite : pixel;
}

Pixel WithHueTurned(Pixel pixel, float turn) {
  const float most = std::max({pixel[0], pixel[1], pixel[2]});
  const float chroma = most - std::min({pixel[0], pixel[1], pixel[2]});
  if (chroma <= 0) return pixel;
  // In sixths of a turn.
  float hue = (pixel[0] - pixel[1]) / chroma + 4;
  if (most == pixel[1]) hue = (pixel[2] - pixel[0]) / chroma + 2;
  if (most == pixel[0]) hue = (pixel[1] - pixel[2]) / chroma;
  Pixel places = Pixel{5, 3, 1, 0} + (hue + 6 * turn + 6);
  for (int wraps = 0; wraps < 3; ++wraps) places = places >= 6 ? places - 6 : places;
  Pixel drops = places < 4 - places ? places : 4 - places;
  drops = drops < 0 ? 0 : drops;
  return most - chroma * (drops > 1 ? 1 : drops);
}

// The four changes come in a random order.
void Jitter(const ColorJitter& jitter, Dice& dice, std::vector<Pixel>& pixels) {
  std::array changes = {&jitter.brightness, &jitter.contrast, &jitter.saturation, &jitter.hue};
  for (int last = 3; last > 0; --last) std::swap(changes.at(last), changes.at(dice.UpTo(last)));
  for (const double* change : changes) {
    if (*change == 0) continue;
    if (change == &jitter.hue) {
      const auto turn = static_cast<float>(dice.Between(-*change, *change));
      for (Pixel& pixel : pixels) pixel = WithHueTurned(pixel, turn);
      continue;
    }
    const auto factor = static_cast<float>(dice.Between(std::max(0.0, 1 - *change), 1 + *change));
    double total = 0;
    if (change == &jitter.contrast) {
      for (const Pixel& pixel : pixels) total += GreyOf(pixel);
    }
    const auto mean = static_cast<float>(total / static_cast<double>(pixels.size()));
    for (Pixel& pixel : pixels)
      pixel = Stretched(pixel, change == &jitter.saturation ? GreyOf(pixel) : mean, factor);
  }
}

void Normalise(const std::vector<Pixel>& pixels, const ImageRecipe& recipe, float* __restrict out) {
  const auto& [red, green, blue] = recipe.deviation;
  const Pixel factor = 1 / (kWhite * Pixel{red, green, blue, 1});
  const Pixel mean = kWhite * Pixel{recipe.mean[0], recipe.mean[1], recipe.mean[2], 0};
  const size_t plane = pixels.size();
  if (recipe.channels == 1) {
    for (size_t i = 0; i < plane; ++i) out[i] = (GreyOf(pixels[i]) - mean[0]) * factor[0];
    return;
  }
  for (size_t i = 0; i < plane; ++i) {
    const Pixel value = (pixels[i] - mean) * factor;
    out[i] = value[0];
    out[plane + i] = value[1];
    out[2 * plane + i] = value[2];
  }
}

void Erase(const Box& box, const ImageRecipe& recipe, std::span<float> out) {
  for (int64_t channel = 0; channel < recipe.channels; ++channel) {
    for (int row = box.top; row < box.top + box.height; ++row) {
      std::fill_n(&out[(channel * recipe.size.height + row) * recipe.size.width + box.left],
                  box.width, 0.0F);
    }
  }
}

}  // namespace

absl::Status ImageMaker::Make(std::string_view file, const ImageRecipe& recipe, uint64_t key,
                              std::span<float> out) {
  const Augmentations& augment = recipe.augment;
  Dice dice(key);
  Framing framing;
  const auto choose = [&](ImageSize image) {
    return (framing = FramingOf(recipe, image, dice)).Part();
  };
  MUSTER_RETURN_IF_ERROR(DecodeImage(file, choose, picture_));
  Resize(picture_, framing, pixels_);
  if (augment.padding > 0) {
    Shift(pixels_, recipe.size, augment.padding, dice, shifted_);
    pixels_.swap(shifted_);
  }
  if (dice.Chance(augment.flip_chance)) {
    for (auto row = pixels_.begin(); row != pixels_.end(); row += recipe.size.width)
      std::reverse(row, row + recipe.size.width);
  }
  if (dice.Chance(augment.jitter_chance)) Jitter(augment.jitter, dice, pixels_);
  Normalise(pixels_, recipe, out.data());
  if (dice.Chance(augment.erase_chance))
    Erase(DrawBox(augment.erase, recipe.size, dice).value_or(Box()), recipe, out);
  return absl::OkStatus();
}

}  // namespace muster
