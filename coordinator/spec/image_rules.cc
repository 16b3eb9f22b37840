#include "coordinator/spec/image_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/wire/spec_keys.h"

namespace muster {
namespace {

constexpr int kMaxImageSide = 8192;
constexpr std::string_view kAugmentKey = "model.inputs.image.augment";

// An augmentation's settings, at torchvision's defaults where it has any.
v1::Augmentation DefaultsOf(const std::string& type) {
  v1::Augmentation defaults;
  defaults.set_type(type);
  const auto set_box = [&](std::array<double, 2> scale, std::array<double, 2> ratio) {
    defaults.mutable_scale()->Assign(scale.begin(), scale.end());
    defaults.mutable_ratio()->Assign(ratio.begin(), ratio.end());
  };
  if (type == "resized_crop") set_box({0.08, 1}, {3.0 / 4, 4.0 / 3});
  if (type == "erase") set_box({0.02, 0.33}, {0.3, 3.3});
  if (type == "padded_crop") defaults.set_padding(4);
  if (type == "flip" || type == "erase") defaults.set_p(0.5);
  if (type == "color_jitter") {
    defaults.set_p(1);
    defaults.set_brightness(0);
    defaults.set_contrast(0);
    defaults.set_saturation(0);
    defaults.set_hue(0);
  }
  return defaults;
}

void ResolveAugmentation(v1::Augmentation& given, Rules& rules) {
  const auto key = [](std::string_view name) { return absl::StrCat(kAugmentKey, ".", name); };
  rules.OneOf(kAugmentKey, given.type(),
              {"resized_crop", "padded_crop", "flip", "color_jitter", "erase"});
  const v1::Augmentation defaults = DefaultsOf(given.type());
  std::vector<const google::protobuf::FieldDescriptor*> set;
  std::vector<const google::protobuf::FieldDescriptor*> allowed;
  v1::Augmentation::GetReflection()->ListFields(given, &set);
  v1::Augmentation::GetReflection()->ListFields(defaults, &allowed);
  for (const auto* field : set) {
    rules.Require(std::ranges::count(allowed, field) > 0, key(field->name()), "is no setting of ",
                  given.type());
  }
  if (given.type() == "color_jitter" && !given.has_brightness() && !given.has_contrast() &&
      !given.has_saturation() && !given.has_hue()) {
    given.set_brightness(0.4);
    given.set_contrast(0.4);
    given.set_saturation(0.4);
  }
  FillIn(defaults, given);

  rules.Require(given.p() >= 0 && given.p() <= 1, key("p"), "must be from 0 to 1, not ", given.p());
  rules.Between(key("padding"), given.padding(), 0, kMaxImageSide);
  rules.NotNegative(key("brightness"), given.brightness());
  rules.NotNegative(key("contrast"), given.contrast());
  rules.NotNegative(key("saturation"), given.saturation());
  rules.Require(given.hue() >= 0 && given.hue() <= 0.5, key("hue"), "must be from 0 to 0.5, not ",
                given.hue());
  for (const auto& [name, range, most] :
       {std::tuple("scale", &given.scale(), 1), std::tuple("ratio", &given.ratio(), 1000)}) {
    const bool sound = range->size() == 2 && range->at(0) > 0 && range->at(0) <= range->at(1) &&
                       range->at(1) <= most;
    rules.Require(range->empty() || sound, key(name),
                  "must be [least, most], both above 0 and at most ", most);
  }
}

void ResolveNormalisation(v1::ImageSpec& image, Rules& rules) {
  if (!image.has_channels()) image.set_channels(3);
  rules.Require(image.channels() == 1 || image.channels() == 3, "model.inputs.image.channels",
                "must be 1 or 3");
  if (image.mean().empty()) image.add_mean(0);
  if (image.std().empty()) image.add_std(1);
  for (const auto& [key, values] : {std::pair("model.inputs.image.mean", &image.mean()),
                                    std::pair("model.inputs.image.std", &image.std())}) {
    rules.Require(values->size() == 1 || values->size() == image.channels(), key,
                  "takes one value, or one for each of ", Count(image.channels(), "channel"));
    for (const double value : *values) {
      rules.Require(value >= 0 && value <= 1, key, "must be from 0 to 1, as the pixels are, not ",
                    value);
    }
  }
  for (const double value : image.std()) rules.Positive("model.inputs.image.std", value);
}

}  // namespace

void ResolveImage(v1::ModelInput& input, Rules& rules) {
  v1::ImageSpec& image = *input.mutable_image();
  rules.Require(image.size_size() == 1 || image.size_size() == 2, "model.inputs.image.size",
                "is required: the side of the square that the model takes, or [height, width]");
  for (const int side : image.size())
    rules.Between("model.inputs.image.size", side, 1, kMaxImageSide);
  if (image.size().empty()) return;
  if (image.has_resize())
    rules.Between("model.inputs.image.resize", image.resize(), std::ranges::max(image.size()),
                  kMaxImageSide);
  ResolveNormalisation(image, rules);
  std::set<std::string> seen;
  for (v1::Augmentation& each : *image.mutable_augment()) {
    ResolveAugmentation(each, rules);
    rules.Require(seen.insert(each.type()).second, kAugmentKey, "lists ", each.type(), " twice");
  }
  const std::array shape = {image.channels(), image.size(0), *image.size().rbegin()};
  rules.Require(input.shape().empty() || std::ranges::equal(input.shape(), shape),
                "model.inputs.shape", "comes from the image's size and channels; remove it");
  rules.Require(input.dtype() == "float32", "model.inputs.dtype", "an image is float32; remove it");
  input.mutable_shape()->Assign(shape.begin(), shape.end());
}

}  // namespace muster
