#include "worker/task/image_config.h"

namespace muster {
namespace {

RandomBox RandomBoxOf(const v1::Augmentation& spec) {
  return {{spec.scale(0), spec.scale(1)}, {spec.ratio(0), spec.ratio(1)}};
}

void AddAugmentation(const v1::Augmentation& spec, Augmentations& all) {
  if (spec.type() == "resized_crop") all.resized_crop = RandomBoxOf(spec);
  if (spec.type() == "padded_crop") all.padding = spec.padding();
  if (spec.type() == "flip") all.flip_chance = spec.p();
  if (spec.type() == "color_jitter") {
    all.jitter_chance = spec.p();
    all.jitter = {spec.brightness(), spec.contrast(), spec.saturation(), spec.hue()};
  }
  if (spec.type() == "erase") {
    all.erase_chance = spec.p();
    all.erase = RandomBoxOf(spec);
  }
}

}  // namespace

std::vector<ImageDecoding::Column> ImageColumnsOf(const v1::ModelSpec& model, bool training) {
  std::vector<ImageDecoding::Column> columns;
  for (const v1::ModelInput& input : model.inputs()) {
    if (!input.has_image()) continue;
    const v1::ImageSpec& image = input.image();
    ImageRecipe recipe{.size = {input.shape(2), input.shape(1)},
                       .resize = image.resize(),
                       .channels = image.channels()};
    for (int channel = 0; channel < recipe.channels; ++channel) {
      recipe.mean.at(channel) = static_cast<float>(image.mean(channel % image.mean_size()));
      recipe.deviation.at(channel) = static_cast<float>(image.std(channel % image.std_size()));
    }
    for (const v1::Augmentation& each : image.augment()) {
      if (training) AddAugmentation(each, recipe.augment);
    }
    columns.push_back({input.column(), recipe});
  }
  return columns;
}

}  // namespace muster
