#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/image/decode.h"

// The decoders of each format, which DecodeImage chooses among. Each throws ImageError.
namespace muster {

class ImageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Takes an image's header, before any pixel is decoded, and returns the part to decode. The sizes
// are as stored, and `exif` may be empty.
using OnHeader = absl::FunctionRef<ImagePart(int64_t width, int64_t height, std::string_view exif)>;

void DecodeJpeg(std::string_view file, OnHeader on_header, Picture& out);
// These two always decode the whole image.
void DecodePng(std::string_view file, OnHeader on_header, Picture& out);
void DecodeWebp(std::string_view file, OnHeader on_header, Picture& out);

}  // namespace muster
