#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/image/recipe.h"
#include "engine/api/samples.h"

// The stage between the shuffle and the step that decodes images, a few batches ahead.
namespace muster {

struct ImageDecoding {
  struct Column {
    std::string name;
    ImageRecipe recipe;
  };

  std::vector<Column> columns;  // In the order of a sample's images.
  uint64_t seed = 0;
  int threads = 1;
};

// Returns `files` with an array for each image column, under the name that ImageArray gives. An
// image's random choices depend only on the seed, the pass and its sample's id.
std::unique_ptr<Samples> DecodeImages(std::unique_ptr<Samples> files, ImageDecoding decoding);

}  // namespace muster
