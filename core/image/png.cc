#include <png.h>

#include <new>

#include "absl/cleanup/cleanup.h"
#include "core/image/codecs.h"

namespace muster {
namespace {

[[noreturn]] void ThrowPngError(png_structp /*png*/, png_const_charp message) {
  throw ImageError(message);
}

void IgnorePngWarning(png_structp /*png*/, png_const_charp /*message*/) {}

void ReadPngBytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw ImageError("it is cut short");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
}

}  // namespace

void DecodePng(std::string_view file, OnHeader on_header, Picture& out) {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, ThrowPngError, IgnorePngWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &file, ReadPngBytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `on_header` has the limit.
  png_read_info(png, info);

  png_bytep exif = nullptr;
  png_uint_32 exif_bytes = 0;
  png_get_eXIf_1(png, info, &exif_bytes, &exif);
  const auto width = static_cast<int>(png_get_image_width(png, info));
  const auto height = static_cast<int>(png_get_image_height(png, info));
  on_header(width, height, {reinterpret_cast<const char*>(exif), exif_bytes});

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_filler(png, 0, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  out.Reset({{0, 0, width, height}});
  for (int pass = 0; pass < passes; ++pass) {
    for (int row = 0; row < height; ++row) png_read_row(png, out.Row(row), nullptr);
  }
}

}  // namespace muster
