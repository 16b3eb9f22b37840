#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/base/backend.h"
#include "core/data/schema.h"
#include "engine/api/dropout.h"
#include "engine/api/engine.h"
#include "engine/api/layers.h"

// The fused engine's SIMD kernels, compiled once for each instruction set. None allocates, but for
// a thread's first product.
namespace muster {

// Floats in a cache line, and in the widest vector.
inline constexpr int kLineFloats = 16;

// Rounds `floats` up to a whole number of cache lines.
inline int WholeLines(int floats) { return (floats + kLineFloats - 1) / kLineFloats * kLineFloats; }

// Returns a stride of an odd number of cache lines, so that rows do not evict each other.
inline int64_t StrideFor(int width) { return WholeLines(width) | kLineFloats; }

// A row-major matrix whose rows start on a cache line. Kernels work on whole vectors, so they may
// read and write a row's padding, up to the next multiple of kLineFloats.
struct Matrix {
  float* data = nullptr;
  int64_t stride = 0;

  float* Row(int64_t row) const { return data + row * stride; }
};

// The arguments of a matrix product: c = finish(start + a b), where c is m by n and b is k by n.
struct GemmArgs {
  enum class Finish : uint8_t {
    kNone,
    kRelu,
    kWherePositive,  // Times `gate_scale` where `gate` is positive, and zero elsewhere.
    kTimesGate,      // Times `gate`, element by element.
  };

  // Rounding the factors of a thinner product would cost more than it saves.
  static constexpr int kLeastBf16Side = 24;

  int m = 0;
  int n = 0;
  int k = 0;
  const float* a = nullptr;  // Needs no alignment or padding.
  int64_t a_stride = 0;
  bool a_transposed = false;  // Stored as k by m.
  Matrix b;                   // Needs no alignment, and no padding if it is transposed.
  bool b_transposed = false;  // Stored as n by k.
  Matrix c;
  Matrix start;  // Zero if absent. It may be c, and a stride of 0 repeats one row.
  const float* row_start = nullptr;  // In place of `start`: one value for each row.
  Finish finish = Finish::kNone;
  Matrix gate;  // It may be c.
  float gate_scale = 1;
  // In bf16, a and b are rounded to the nearest, unless m, n or k is under kLeastBf16Side. All sums
  // are in float32.
  Precision precision = Precision::kFloat32;
};

// Adds a b to c, where each float of a and b is two bf16 values that are neighbours along k, and k
// counts those pairs in whole cache lines. Neither is transposed, and there is no start or finish.
using PairedProduct = void (*)(const GemmArgs& product);

// An embedding lookup: each of `rows` samples selects rows of `table` by its categories. An index
// of -1 selects nothing.
struct Lookup {
  int rows = 0;
  int width = 0;
  const int32_t* indexes = nullptr;
  int indexes_per_row = 0;
  int64_t indexes_stride = 0;
  Matrix table;
};

// A hidden layer's outputs, after the linear map.
struct Units {
  int rows = 0;
  int width = 0;
  Matrix values;
  Matrix slopes;  // If present, the derivative of each value by its linear map's output.
  // If present, a unit takes only a learned share of its activation f, as x + share (f(x) - x), and
  // this has the derivative of each value by that share.
  Matrix bends;
};

// Embeddings of scaled numbers. A number z gives itself, and kNumberEmbeddingSize sums over its
// waves cos(frequency z + phase) and its ramps, all times a gain.
struct NumberEmbedding {
  int rows = 0;
  int numbers = 0;  // In each row of `values`, which needs no alignment or padding.
  int waves = 0;
  int ramps = 0;
  const float* values = nullptr;
  // A column for each number. The rows are the gain, the frequencies, the phases, and then
  // kNumberEmbeddingSize weights for each wave and for each ramp.
  Matrix parameters;
  // Each ramp's middle, and then each one's slope. A ramp rises from -1/2 to 1/2.
  Matrix shapes;
  // For each row its numbers, then the first sum of each, and so on. It needs no alignment.
  Matrix embedded;

  static int64_t FrequencyRow(int wave) { return 1 + wave; }
  int64_t PhaseRow(int wave) const { return 1 + waves + wave; }
  // `basis` counts the waves, and then the ramps.
  int64_t WeightRow(int basis) const { return 1 + 2 * waves + basis * kNumberEmbeddingSize; }
};

// A batch's outputs, to be replaced by the gradient of the weighted loss.
struct Outputs {
  int rows = 0;
  int width = 0;
  Matrix values;
  const float* targets = nullptr;  // For each row a class, or else a value for each output.
  const float* weights = nullptr;
  float smoothing = 0;
};

// One window's quantiles, each of which is its step's location plus an offset times the spread.
struct Quantiles {
  int steps = 0;
  std::span<const float> levels;  // At most kLineFloats.
  const float* targets = nullptr;
  const float* weights = nullptr;
  float factor = 1;  // Multiplies each weight.
  float spread = 1;
  float* locations = nullptr;
  float* offsets = nullptr;  // A cache line for each step.
};

struct QuantileSums {
  float loss = 0;
  float by_spread = 0;  // The loss's derivative.
};

// One step of a recurrent layer. Each matrix has a row for each unit, of `lanes` floats, which are
// whole cache lines.
struct CellStep {
  Cell cell = Cell::kLstm;
  int units = 0;
  int64_t lanes = 0;
  // A block of rows for each gate. The forward step replaces its sums by what the backward needs.
  float* gates = nullptr;
  const float* hidden_before = nullptr;
  const float* state_before = nullptr;  // Only an LSTM has `state_before` and `state`.
  float* hidden = nullptr;
  float* state = nullptr;
  float* above = nullptr;  // Gets a copy of `hidden`.
};

// The gradients that the backward pass of a CellStep reads and writes.
struct CellDeltas {
  const float* above = nullptr;  // The gradient of `hidden` through the layer above.
  const float* later = nullptr;  // The gradient of `hidden` through the next step's gates.
  // The gradient that bypasses the gates: that of an LSTM's state, or of a GRU's `hidden`. The
  // kernel replaces it with the previous step's.
  float* carried = nullptr;
  float* gates = nullptr;  // Gets the gradients of the gates' sums.
};

// The most windows, or paths, that a recurrent layer computes side by side.
inline constexpr int kMostLanes = 64;

// The halves of each lane's DropoutMask::SampleKey.
struct LaneKeys {
  std::array<uint32_t, kMostLanes> low{};
  std::array<uint32_t, kMostLanes> high{};

  void Set(int lane, uint64_t key) {
    low[lane] = static_cast<uint32_t>(key);
    high[lane] = static_cast<uint32_t>(key >> 32);
  }
};

// The outputs of a normal or Student's t head for some paths. Nothing needs alignment or padding.
struct Draws {
  Head head = Head::kNormal;
  int64_t count = 0;
  const float* outputs = nullptr;  // A row for each output, with a value for each path.
  int64_t stride = 0;
  const uint64_t* keys = nullptr;  // Each path's random bits.
};

// One range of the flat buffers of weights, gradients and moments. Its start and its size are
// multiples of kLineFloats.
struct FlatSpan {
  int64_t size = 0;
  float* weights = nullptr;
  float* gradients = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
};

// A matrix of gradients, the error that is carried with it, and the factors of an approximation to
// their sum. Nothing needs alignment or padding.
struct LowRankArgs {
  int64_t rows = 0;
  int64_t columns = 0;
  int rank = 0;
  Matrix gradients;
  Matrix error;
  Matrix left;       // `rank` rows, each with a value for each row of the gradients.
  Matrix right;      // `rank` rows, each with a value for each column.
  float weight = 1;  // The sum is the gradients plus the error times this.
  float share = 1;   // This member's share of the approximation.
};

// The dispatch table of one instruction set. The kernels keep no state, so any thread may call
// them.
struct Kernels {
  const char* name;
  bool has_fast_bf16;  // Whether `multiply` is faster in bf16 than in float32.

  void (*multiply)(const GemmArgs& product);
  // Does what `multiply` does, but leaves the multiply-adds of bf16 to `library`.
  void (*multiply_with)(PairedProduct library, const GemmArgs& product);
  // Sets each row of `out` to `bias` plus the table rows that it selects.
  void (*gather_rows)(const Lookup& lookup, const float* bias, Matrix out);
  // Adds each row of `deltas` to the table rows that it selects.
  void (*scatter_rows)(const Lookup& lookup, Matrix deltas);
  // Adds the rows of `matrix` to `sums`.
  void (*add_rows)(Matrix matrix, int rows, int width, float* sums);
  // Transposes `from` into `to`. `rows` is a multiple of kLineFloats. `from` needs no alignment or
  // padding.
  void (*transpose)(const float* from, int64_t from_stride, int rows, int columns, Matrix to);

  // Applies any activation but ReLU, which `multiply` applies.
  // `shares` is needed only if the units have bends.
  void (*activate)(Activation activation, const Units& units, const float* shares);
  // For units with bends, whose values have been replaced by their gradients: adds to the gradients
  // of the shares, and multiplies the values by the slopes.
  void (*unbend)(const Units& units, float* share_gradients);
  void (*embed_numbers)(const NumberEmbedding& layer);
  // Adds to `gradients`, which are laid out as the parameters are. `layer.embedded` has its own.
  void (*differentiate_numbers)(const NumberEmbedding& layer, Matrix gradients);
  // Applies dropout to the values, and to any slopes and bends. `ids` has each row's sample id.
  void (*drop)(const DropoutMask& mask, const uint64_t* ids, const Units& units);
  // Replaces the outputs by their gradients, and returns the weighted sum of the losses.
  double (*differentiate_loss)(Loss loss, const Outputs& outputs);
  // Replaces the locations and the offsets by the gradients of the weighted quantile loss.
  QuantileSums (*differentiate_quantiles)(const Quantiles& quantiles);

  void (*cell_forward)(const CellStep& step);
  void (*cell_backward)(const CellStep& step, const CellDeltas& deltas);
  // Adds each row's lanes into that row's cache line of `sums`. Only the line's total is defined.
  void (*add_lanes)(const float* values, int rows, int64_t lanes, float* sums);
  // Applies dropout to a matrix with a row for each of the units from `first_unit` on.
  void (*drop_lanes)(const DropoutMask& mask, const LaneKeys& keys, uint32_t first_unit, int units,
                     int64_t lanes, float* values);
  // Samples one value for each path.
  void (*draw)(const Draws& draws, float* values);

  // Adds `from` to `to`, and clears `from`.
  void (*drain)(float* from, float* to, int64_t size);
  // `sum_of_squares`, `optimize` and `average` give identical bits on every instruction set, so
  // replicas on different processors stay identical.
  double (*sum_of_squares)(const float* values, int64_t size);
  // Steps the optimizer on the gradients times `gradient_scale`, and clears the gradients.
  void (*optimize)(const StepArgs& step, float gradient_scale, const FlatSpan& stretch);
  // Brings a moving average up to date after the optimizer step `number`.
  void (*average)(double decay, int64_t number, const float* weights, float* average, int64_t size);

  // Adds `from` to `to` in multiples of `unit`, clears `from`, and returns the largest magnitude
  // that it had, or infinity for a NaN. A value of 2^51 units or more is added wrongly. Any
  // alignment and size will do.
  float (*drain_fixed)(float* from, int64_t* to, int64_t size, double unit);
  // Sets `to` to `from` times `unit`, and clears `from`.
  void (*take_fixed)(int64_t* from, float* to, int64_t size, double unit);

  // Sets `left` to `right` times the transposed gradients.
  void (*project_rows)(const LowRankArgs& matrix);
  // Adds `left` times the sum to `right`.
  void (*project_columns)(const LowRankArgs& matrix);
  // Sets the gradients to the transposed `left` times `right`, with identical bits on every
  // instruction set. The error becomes what `share` of that leaves of the sum, over `weight`.
  void (*expand)(const LowRankArgs& matrix);

  // Does `rounds` rounds of independent multiply-adds in registers, as a yardstick for the core's
  // peak, and returns the number of floating-point operations.
  double (*spin_fma)(int64_t rounds);
};

// The kernels for each instruction set that this processor has, best first. Never empty.
std::span<const Kernels> SupportedKernels();

}  // namespace muster
