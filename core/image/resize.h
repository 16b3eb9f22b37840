#pragma once

#include <vector>

#include "core/image/decode.h"

// Resizes pictures with the antialiased bilinear filter that Pillow and torchvision use.
namespace muster {

// Red, green and blue from 0 to 255, and a fourth lane without meaning.
using Pixel = float __attribute__((vector_size(16)));

// A resize that is followed by a crop: the `source` box of an image becomes `size`, of which
// `window` is kept.
struct Framing {
  Box source;
  ImageSize size;
  Box window;

  // The part of the image to decode. A large one may shrink while it stays twice the size needed.
  ImagePart Part() const;
};

// Sets `out` to the window's pixels, row by row. `picture` must hold the framing's Part.
void Resize(const Picture& picture, const Framing& framing, std::vector<Pixel>& out);

}  // namespace muster
