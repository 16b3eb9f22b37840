#include <memory>

#include <webp/decode.h>
#include <webp/demux.h>

#include "core/image/codecs.h"

namespace muster {

// An animation gives its first frame.
void DecodeWebp(std::string_view file, OnHeader on_header, Picture& out) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(WebPDemux(&data),
                                                                       WebPDemuxDelete);
  WebPIterator frame{};
  if (parts == nullptr || WebPDemuxGetFrame(parts.get(), 1, &frame) == 0)
    throw ImageError("it is cut short, or has no frame");
  WebPChunkIterator exif{};
  WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif);
  on_header(frame.width, frame.height,
            {reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});

  out.Reset({{0, 0, frame.width, frame.height}});
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, out.pixels.data(),
                         out.pixels.size(),
                         static_cast<int>(Picture::kBytes) * frame.width) == nullptr) {
    throw ImageError("its pixels cannot be decoded");
  }
}

}  // namespace muster
