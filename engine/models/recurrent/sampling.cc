// The methods of RecurrentNetwork::Unrolling that sample paths.

#include <algorithm>
#include <memory>

#include "engine/models/recurrent/unrolling.h"

namespace muster {
namespace {

// Calls `visit(window, lanes)` on each run of lanes that are paths of one window.
template <typename Visit>
void ForEachRun(Range numbers, int paths, const Visit& visit) {
  for (int64_t begin = numbers.begin; begin < numbers.end;) {
    const int64_t window = begin / paths;
    const int64_t end = std::min(numbers.end, (window + 1) * paths);
    visit(static_cast<int>(window), Range{begin - numbers.begin, end - numbers.begin});
    begin = end;
  }
}

}  // namespace

void RecurrentNetwork::Unrolling::FeedDrawnLags(int ahead, Matrix to) const {
  const Matrix drawn{Work(network_.drawn_), lanes_};
  for (int i = model_.DrawnLags(ahead); i-- > 0;) {
    std::copy_n(drawn.Row(ahead - model_.lags[i]), lanes_, to.Row(i));
  }
}

void RecurrentNetwork::Unrolling::ForwardPaths(Range numbers, int ahead) {
  const int step = inputs_.steps - model_.horizon + ahead;
  const Matrix inputs{InputsAt(step, network_.layers_.front()), lanes_};
  ForEachRun(numbers, model_.paths, [&](int window, Range lanes) {
    Feed(step, window, {inputs.data + lanes.begin, lanes_}, lanes.size());
  });
  FeedDrawnLags(ahead, inputs);
  if (ahead > 0) std::fill_n(inputs.Row(std::ssize(model_.lags)), lanes_, 0);  // Not a gap.
  Forward(step);
}

void RecurrentNetwork::Unrolling::ForwardFoldedPaths(Range numbers, int ahead) {
  const int step = inputs_.steps - model_.horizon + ahead;
  FoldedLayer& folded = *scratch_.folded;
  float* const hidden = HiddenBefore(step, network_.layers_.front());
  const Matrix marks{hidden - folded.windows() * lanes_, lanes_};
  std::fill(marks.data, hidden, 0);
  int run = 0;
  ForEachRun(numbers, model_.paths, [&](int window, Range lanes) {
    Feed(step, window, {folded.InputsOf(run), 1}, 1);
    if (ahead > 0) folded.InputsOf(run)[model_.lags.size()] = 0;  // Not a gap.
    std::fill_n(marks.Row(run++) + lanes.begin, lanes.size(), 1);
  });
  for (; run < folded.windows(); ++run) std::fill_n(folded.InputsOf(run), model_.InputsOf(0), 0);
  FeedDrawnLags(ahead, {marks.Row(-1), -lanes_});  // The lags go above `marks`, in reverse.
  const GemmArgs product = folded.Fold(kernels_, model_.DrawnLags(ahead));
  Forward(step, &product);
}

void RecurrentNetwork::Unrolling::SamplePaths(Range numbers, int64_t saved_lanes, uint64_t seed,
                                              float* paths) {
  const int lead = inputs_.steps - model_.horizon;
  lanes_ = WholeLines(static_cast<int>(numbers.size()));
  ForEachState(lead, [&](float* own, const float* saved) {
    for (int unit = 0; unit < model_.hidden; ++unit, own += lanes_, saved += saved_lanes) {
      ForEachRun(numbers, model_.paths, [&](int window, Range lanes) {
        std::fill_n(own + lanes.begin, lanes.size(), saved[window]);
      });
    }
  });

  for (int ahead = 0; ahead < model_.horizon; ++ahead) {
    if (scratch_.folded->pays()) {
      ForwardFoldedPaths(numbers, ahead);
    } else {
      ForwardPaths(numbers, ahead);
    }
    ForEachRun(numbers, model_.paths, [&](int window, Range lanes) {
      const int64_t first = numbers.begin + lanes.begin - int64_t{window} * model_.paths;
      DrawFromHead(kernels_, model_.head,
                   {.seed = seed,
                    .window_key = inputs_.keys[window],
                    .step = ahead,
                    .paths = {first, first + lanes.size()},
                    .frame = inputs_.FrameOf(window),
                    .outputs = GatesAt(lead + ahead, network_.layers_.back()) + lanes.begin,
                    .stride = lanes_},
                   paths + (int64_t{window} * model_.horizon + ahead) * model_.paths + first,
                   Work(network_.drawn_) + ahead * lanes_ + lanes.begin);
    });
  }
}

void RecurrentNetwork::Unrolling::Sample(uint64_t seed, float* paths) {
  const int lead = inputs_.steps - model_.horizon;
  for (int step = 0; step < lead; ++step) {
    FeedWindows(step);
    Forward(step);
  }
  const int64_t saved_lanes = lanes_;
  ForEachState(lead, [&](const float* own, float* saved) {
    std::copy_n(own, model_.hidden * saved_lanes, saved);
  });
  const Layer& first = network_.layers_.front();
  if (!scratch_.folded) {
    scratch_.folded = std::make_unique<FoldedLayer>(model_, first.rows, network_.lanes_);
  }
  if (scratch_.folded->pays()) scratch_.folded->Load(first.Weights(weights_));
  const int64_t count = int64_t{rows_} * model_.paths;
  for (int64_t begin = 0; begin < count; begin += network_.lanes_) {
    SamplePaths({begin, std::min(count, begin + network_.lanes_)}, saved_lanes, seed, paths);
  }
}

}  // namespace muster
