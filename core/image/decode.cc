#include "core/image/decode.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <thread>
#include <utility>

#include <libexif/exif-data.h>

#include "absl/strings/str_cat.h"
#include "core/base/limits.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/image/codecs.h"

namespace muster {
namespace {

using Decoder = void (*)(std::string_view, OnHeader, Picture&);

Decoder DecoderOf(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return DecodeJpeg;
  if (file.starts_with("\x89PNG\r\n\x1A\n")) return DecodePng;
  return file.starts_with("RIFF") && file.size() > 8 && file.substr(8).starts_with("WEBP")
             ? DecodeWebp
             : nullptr;
}

// How the stored pixels must be turned to stand upright.
struct Orientation {
  bool transposed = false;
  bool from_right = false;   // The first upright pixel is in the last stored column.
  bool from_bottom = false;  // The first upright pixel is in the last stored row.

  bool upright() const { return !transposed && !from_right && !from_bottom; }
};

Orientation OrientationOf(std::string_view exif) {
  if (exif.empty()) return {};
  constexpr std::string_view kHeader("Exif\0\0", 6);
  const std::string whole = absl::StrCat(exif.starts_with(kHeader) ? "" : kHeader, exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(whole.data()), whole.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return {};
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return {.transposed = code >= 5 && code <= 8,
          .from_right = code == 2 || code == 3 || code == 7 || code == 8,
          .from_bottom = code == 3 || code == 4 || code == 6 || code == 7};
}

void TurnUpright(const Orientation& orientation, Picture& picture) {
  const Picture stored = std::exchange(picture, {});
  Box box = stored.box;
  if (orientation.transposed) std::swap(box.width, box.height);
  picture.Reset({box, stored.shrink});
  for (int y = 0; y < box.height; ++y) {
    for (int x = 0; x < box.width; ++x) {
      auto [column, row] = orientation.transposed ? std::pair(y, x) : std::pair(x, y);
      if (orientation.from_right) column = stored.box.width - 1 - column;
      if (orientation.from_bottom) row = stored.box.height - 1 - row;
      std::memcpy(picture.Row(y) + Picture::kBytes * x, stored.Row(row) + Picture::kBytes * column,
                  Picture::kBytes);
    }
  }
}

}  // namespace

bool LooksLikeImage(std::string_view file) { return DecoderOf(file) != nullptr; }

absl::Status DecodeImage(std::string_view file, absl::FunctionRef<ImagePart(ImageSize)> choose,
                         Picture& out) {
  if (file.size() > kMaxImageBytes)
    return Invalid("is over the limit of ", kMaxImageBytes >> 20, " MiB");
  const Decoder decode = DecoderOf(file);
  if (decode == nullptr)
    return Invalid(file.empty() ? "is empty" : "is not a JPEG, PNG or WebP image");
  Orientation orientation;
  absl::Status refusal;
  const auto on_header = [&](int64_t width, int64_t height, std::string_view exif) -> ImagePart {
    if (width * height > kMaxImagePixels) {
      refusal = Invalid("has ", width, " x ", height, " pixels; the limit is ",
                        kMaxImagePixels / 1'000'000, " million");
      throw ImageError("too large");
    }
    const ImageSize size = {static_cast<int>(width), static_cast<int>(height)};
    orientation = OrientationOf(exif);
    if (orientation.upright()) return choose(size);
    const ImagePart part =
        choose(orientation.transposed ? ImageSize{size.height, size.width} : size);
    // A shrunk image's odd pixels are at its far edges, and turning it would move them.
    const bool even = width % part.shrink == 0 && height % part.shrink == 0;
    return {{0, 0, size.width, size.height}, even ? part.shrink : 1};
  };
  try {
    decode(file, on_header, out);
    if (!orientation.upright()) TurnUpright(orientation, out);
  } catch (const ImageError& error) {
    return refusal.ok() ? Invalid("is damaged (", error.what(), ")") : refusal;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("does not fit in memory");
  }
  return absl::OkStatus();
}

absl::StatusOr<ImageSize> CheckImage(std::string_view file) {
  ImageSize found;
  Picture picture;
  const auto whole = [&found](ImageSize size) {
    found = size;
    return ImagePart{{0, 0, size.width, size.height}, 8};
  };
  MUSTER_RETURN_IF_ERROR(DecodeImage(file, whole, picture));
  return found;
}

std::vector<absl::StatusOr<ImageSize>> CheckImages(std::span<const std::string_view> files) {
  std::vector<absl::StatusOr<ImageSize>> sizes(files.size(), ImageSize());
  std::atomic<size_t> next = 0;
  const auto check = [&] {
    for (size_t i = next++; i < files.size(); i = next++) {
      if (!files[i].empty()) sizes[i] = CheckImage(files[i]);
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (std::ssize(helpers) + 1 < std::min<int64_t>(UsableCores(), std::ssize(files)))
      helpers.emplace_back(check);
    check();
  }
  return sizes;
}

}  // namespace muster
