#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

// clang-format off: jpeglib.h needs <cstdio>, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "absl/cleanup/cleanup.h"
#include "core/image/codecs.h"

namespace muster {
namespace {

// Each scan of a progressive file is a pass over all its pixels. Real files have about ten.
constexpr int kMostScans = 500;

[[noreturn]] void ThrowJpegError(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  jpeg->err->format_message(jpeg, text.data());
  throw ImageError(text.data());
}

// libjpeg only warns of lost pixels, and fills them with grey. Its other warnings are harmless.
void ThrowIfPixelsAreLost(j_common_ptr jpeg, int /*level*/) {
  constexpr std::array kLosses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                  JWRN_MUST_RESYNC};
  if (std::ranges::count(kLosses, jpeg->err->msg_code) > 0) ThrowJpegError(jpeg);
}

void LimitScans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMostScans)
    throw ImageError("it has too many scans");
}

std::string_view ExifOf(const jpeg_decompress_struct& jpeg) {
  for (const jpeg_marker_struct* marker = jpeg.marker_list; marker != nullptr;
       marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) return data;
  }
  return {};
}

// The inks are stored inverted, as Adobe's programs write them.
void InksToRgb(std::span<uint8_t> pixels) {
  for (size_t at = 0; at < pixels.size(); at += Picture::kBytes) {
    for (uint8_t& value : pixels.subspan(at, 3))
      value = static_cast<uint8_t>((value * pixels[at + 3] + 127) / 255);
  }
}

}  // namespace

void DecodeJpeg(std::string_view file, OnHeader on_header, Picture& out) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  errors.emit_message = ThrowIfPixelsAreLost;
  jpeg_create_decompress(&jpeg);
  const absl::Cleanup destroy = [&jpeg] { jpeg_destroy_decompress(&jpeg); };
  jpeg_progress_mgr progress{.progress_monitor = LimitScans};
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);

  const auto [box, shrink] = on_header(jpeg.image_width, jpeg.image_height, ExifOf(jpeg));
  const bool inks = jpeg.num_components == 4;
  jpeg.out_color_space = inks ? JCS_CMYK : JCS_EXT_RGBX;
  jpeg.scale_denom = shrink;
  jpeg_start_decompress(&jpeg);

  // Colour is interpolated from neighbours, so a margin keeps the box as it is in the whole image.
  constexpr int kMargin = 2;
  const auto end = [&](int last, JDIMENSION size) {
    return std::min<JDIMENSION>(size, last / shrink + 1 + kMargin);
  };
  JDIMENSION left = std::max(0, box.left / shrink - kMargin);
  JDIMENSION width = end(box.left + box.width, jpeg.output_width) - left;
  const int top = box.top / shrink;
  const int height = static_cast<int>(end(box.top + box.height, jpeg.output_height)) - top;
  jpeg_crop_scanline(&jpeg, &left, &width);
  out.Reset({{static_cast<int>(left), top, static_cast<int>(width), height}, shrink});
  if (top > 0) jpeg_skip_scanlines(&jpeg, top);
  for (int row = 0; row < height; ++row) {
    JSAMPROW pixels = out.Row(row);
    jpeg_read_scanlines(&jpeg, &pixels, 1);
  }
  if (inks) InksToRgb(out.pixels);
}

}  // namespace muster
