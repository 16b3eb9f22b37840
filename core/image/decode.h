#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Decodes JPEG, PNG and WebP files to upright 8-bit RGB. Grey, CMYK and 16 bits are converted, and
// alpha is dropped. Any thread may call these functions.
namespace muster {

struct ImageSize {
  int width = 0;
  int height = 0;
};

// A rectangle of pixels.
struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

// What a caller needs of an image. A decoder may give more.
struct ImagePart {
  Box box;
  int shrink = 1;  // The image may be this many times smaller each way: 1, 2, 4 or 8.
};

// Decoded pixels: a box of an image that has been made `shrink` times smaller.
struct Picture {
  static constexpr int64_t kBytes = 4;  // Of a pixel: red, green, blue, and one without meaning.

  Box box;
  int shrink = 1;
  std::vector<uint8_t> pixels;

  // Makes room for the pixels of `part`.
  void Reset(const ImagePart& part) {
    box = part.box;
    shrink = part.shrink;
    pixels.resize(kBytes * box.width * box.height);
  }
  // `row` counts from the top of `box`.
  uint8_t* Row(int row) { return &pixels[kBytes * box.width * row]; }
  const uint8_t* Row(int row) const { return &pixels[kBytes * box.width * row]; }
};

// Whether the bytes begin as a file that DecodeImage takes.
bool LooksLikeImage(std::string_view file);

// Decodes the part that `choose` asks for, given the upright size, into `out`, whose memory it
// reuses. An error's message goes on from the image's name, as in "is damaged: ...".
absl::Status DecodeImage(std::string_view file, absl::FunctionRef<ImagePart(ImageSize)> choose,
                         Picture& out);

// Fails as DecodeImage would for any part of the image, and otherwise returns its upright size.
absl::StatusOr<ImageSize> CheckImage(std::string_view file);

// Calls CheckImage on each file that is not empty, on all the cores.
std::vector<absl::StatusOr<ImageSize>> CheckImages(std::span<const std::string_view> files);

}  // namespace muster
