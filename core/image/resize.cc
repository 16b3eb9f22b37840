#include "core/image/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/base/range.h"

namespace muster {
namespace {

// The weights with which each output pixel along one axis draws on the input's.
struct Taps {
  // The input from `begin` to `end` becomes `size` pixels, of which `count` from `first` are kept.
  Taps(double begin, double end, int size, int first, int count)
      : most(static_cast<int>(std::ceil(2 * std::max(1.0, (end - begin) / size)))),
        weights(static_cast<size_t>(count) * most) {
    const double scale = (end - begin) / size;
    const double radius = std::max(1.0, scale);
    for (int pixel = 0; pixel < count; ++pixel) {
      const double centre = begin + (first + pixel + 0.5) * scale;
      const auto least = static_cast<int>(std::max(begin, centre - radius + 0.5));
      const int used =
          std::min(most, static_cast<int>(std::min(std::ceil(end), centre + radius + 0.5)) - least);
      const std::span<float> own =
          std::span(weights).subspan(static_cast<size_t>(pixel) * most, used);
      float total = 0;
      for (int at = least; float& weight : own)
        total += weight = static_cast<float>(std::max(0.0, radius - std::abs(at++ + 0.5 - centre)));
      for (float& weight : own) weight /= total;
      inputs.push_back({least, least + used});
    }
  }

  int most;  // The weights of each output pixel. Those past its inputs are 0.
  std::vector<float> weights;
  std::vector<Range> inputs;
};

// Sets `sums` to the weighted sum of rows of `count` bytes, which are `stride` apart.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)  // That sanitizer cannot choose a clone.
[[gnu::target_clones("avx2", "default")]]
#endif
void BlendRows(const uint8_t* __restrict row, int64_t stride, std::span<const float> weights,
               float* __restrict sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] = weights.front() * static_cast<float>(row[i]);
  for (const float weight : weights.subspan(1)) {
    row += stride;
    for (int64_t i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(row[i]);
  }
}

// `row` holds the input from the pixel `left` on. With `kTaps` above 0, the inner loop is unrolled.
template <int kTaps>
void BlendColumns(const Pixel* row, int64_t left, const Taps& taps, Pixel* out) {
  const int most = kTaps > 0 ? kTaps : taps.most;
  const float* weights = taps.weights.data();
  for (const Range& input : taps.inputs) {
    Pixel sum{};
    for (int tap = 0; tap < most; ++tap) sum += *weights++ * row[input.begin - left + tap];
    *out++ = sum;
  }
}

}  // namespace

ImagePart Framing::Part() const {
  const int64_t spare = std::min(source.width / size.width, source.height / size.height) / 2;
  int shrink = 1;
  while (shrink < 8 && int64_t{2} * shrink <= spare) shrink *= 2;
  return {source, shrink};
}

void Resize(const Picture& picture, const Framing& framing, std::vector<Pixel>& out) {
  const auto& [source, size, window] = framing;
  const auto x = [&](double column) { return column / picture.shrink - picture.box.left; };
  const auto y = [&](double row) { return row / picture.shrink - picture.box.top; };
  const Taps across(x(source.left), x(source.left + source.width), size.width, window.left,
                    window.width);
  const Taps down(y(source.top), y(source.top + source.height), size.height, window.top,
                  window.height);

  // Rows are blended first, since their bytes lie together.
  const int64_t left = across.inputs.front().begin;
  const int64_t width = across.inputs.back().end - left;
  std::vector<Pixel> blend(width + across.most);
  const std::array unrolled = {BlendColumns<2>, BlendColumns<3>, BlendColumns<4>, BlendColumns<5>};
  const auto blend_columns = across.most <= 5 ? unrolled.at(across.most - 2) : BlendColumns<0>;
  out.resize(static_cast<size_t>(window.width) * window.height);
  for (size_t row = 0; const Range& input : down.inputs) {
    BlendRows(picture.Row(static_cast<int>(input.begin)) + Picture::kBytes * left,
              Picture::kBytes * picture.box.width,
              std::span(down.weights).subspan(row * down.most, input.size()),
              reinterpret_cast<float*>(blend.data()), Picture::kBytes * width);
    blend_columns(blend.data(), left, across, &out[row++ * window.width]);
  }
}

}  // namespace muster
