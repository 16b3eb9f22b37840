#include "engine/models/recurrent/recurrent_script.h"

#include "absl/strings/str_replace.h"
#include "engine/forecast/heads.h"
#include "engine/forecast/windows.h"
#include "engine/torch/script_module.h"

namespace muster {
namespace {

// These TorchScript methods repeat what Windows and WindowSamples do. Users' names reach the module
// as attributes only, never as source text.
constexpr std::string_view kWindow = R"(
def padded(self, values: Tensor, before: int, length: int) -> Tensor:
    gaps = torch.full([before + length] + values.size()[1:], float("nan"), dtype=values.dtype)
    return torch.cat([gaps[:before], values, gaps])[:before + length]

def frame(self, history: Tensor) -> Tuple[float, float, float, bool]:
    known = history[~history.isnan()]
    assert known.numel() > 0, "expected a value in the history"
    recent = history[-(self.scale_length if self.scale_length > 0 else self.context_length):]
    recent = recent[~recent.isnan()]
    recent = recent if recent.numel() > 0 else known[-1:]
    nonnegative = self.nonnegative and bool(recent.min() >= 0)
    if self.scale_length == 0:
        return self.target_center, self.target_scale, self.target_mean, nonnegative
    spikes = min(self.spikes, recent.numel() // 8)
    farthest = float((recent - recent.mean()).abs().max())
    if spikes > 0 and farthest > self.spike_deviations * float(recent.std(correction=0)):
        median = float(recent.median())
        usual = float((recent - median).abs().sort()[0][-1 - spikes])
        if usual > 0 or not self.counts:
            reach = max(self.spike_reach * usual, abs(float(recent[-1]) - median))
            recent = recent.clamp(median - reach, median + reach)
    center = float(recent.mean())
    scale = float((recent - recent[-1]).std(correction=0))
    if scale <= 1e-12 * abs(center):
        scale = self.spread / 100 if center == 0 else abs(center) / 10
    return center, max(scale, 1e-30), center, nonnegative

def columns_of(self, given: Optional[Tensor], names: List[str], rows: int, what: str) -> Tensor:
    values = torch.zeros(rows, 0) if given is None else given
    fits = values.dim() == 2 and values.size(0) >= rows and values.size(1) == len(names)
    assert fits, "expected {} with {} rows and the columns {}".format(what, rows, names)
    return values.double()

def expanded(self, values: Tensor, f: int) -> Tensor:
    missing = values.isnan().unsqueeze(1)
    slots = self.slot_values[self.slot_starts[f]:self.slot_starts[f + 1]]
    if slots.numel() > 0:
        return ((values.unsqueeze(1) == slots) | (missing & slots.isnan())).double()
    scaled = (torch.where(missing, self.fills[f], values.unsqueeze(1)) - self.centers[f]) * self.factors[f]
    scaled = scaled * (1 + (scaled * self.bends[f]).square()).rsqrt()
    return torch.cat([scaled, missing.double()], 1) if self.flagged[f] else scaled

def inputs(self, target: Tensor, origin: int, times: Optional[Tensor] = None,
           past: Optional[Tensor] = None, future: Optional[Tensor] = None,
           static: Optional[Tensor] = None) -> Tensor:
    assert target.dim() == 1, "expected the values of one series"
    center, scale, mean, _ = self.frame(target[:origin].double())
    horizon = self.prediction_length
    end = origin + horizon
    before = self.context_length + max(self.lags[-1], horizon)
    rows = torch.arange(origin - self.context_length + 1, end) + before
    values = self.padded(target.double(), before, end)
    lags = values[rows.unsqueeze(1) - torch.tensor(self.lags)]
    lags = (torch.where(lags.isnan(), mean, lags) - center) / scale
    parts = [lags.clamp(-self.largest_lag, self.largest_lag), values[rows - 1].isnan().unsqueeze(1).double()]
    if self.scale_length > 0:
        sizes = torch.tensor([center / scale, scale / self.spread], dtype=values.dtype)
        parts.append((torch.stack([sizes[0].asinh(), sizes[1].log()]) / self.level_divisor).expand(rows.size(0), 2))
    if len(self.cycles) > 0:
        assert times is not None, "expected times: seconds since 1970, of the history and the forecast"
        assert times.dim() == 1 and times.size(0) >= end, "expected times for the history and the forecast"
        assert times.element_size() == 8, "expected times as int64 or float64"
        apart = float(times[end - 1] - times[end - 2])
        assert apart > 0.4 * self.step_seconds and apart < self.longest_step, "expected times in seconds, one point of the model's frequency apart"
        early = (rows - before).clamp(max=0).double() * self.step_seconds
        seconds = times.double()[(rows - before).clamp(min=0)] + early
        for period in self.cycles:
            angles = seconds.fmod(period) / period * 6.283185307179586
            parts.append(torch.stack([angles.sin(), angles.cos()], 1))
    past_values = self.columns_of(past, self.past_covariates, origin, "past")
    future_values = self.columns_of(future, self.future_covariates, end, "future")
    static_values = self.columns_of(None if static is None else static.reshape(1, -1), self.static, 1, "static")
    features = torch.cat([self.padded(past_values, before, end)[rows - horizon],
                          self.padded(future_values, before, end)[rows],
                          static_values.expand(rows.size(0), -1)], 1)
    embedded: List[Tensor] = []
    first_slot = 0
    for f in range(features.size(1)):
        if self.embedded[f]:
            chosen = self.expanded(features[:1, f], f).float()
            table = self.embeddings_weight[first_slot:first_slot + chosen.size(1)]
            embedded.append((chosen @ table).double().expand(rows.size(0), -1))
            first_slot += chosen.size(1)
        else:
            parts.append(self.expanded(features[:, f], f))
    return torch.cat(parts + embedded, 1).float()
)";

constexpr std::string_view kForward = R"(
def forward(self, history: Tensor, times: Optional[Tensor] = None, past: Optional[Tensor] = None,
            future: Optional[Tensor] = None, static: Optional[Tensor] = None,
            paths: Optional[int] = None) -> Tensor:
    count = self.paths if paths is None else paths
    inputs = self.inputs(history, history.size(0), times, past, future, static)
    center, scale, mean, nonnegative = self.frame(history.double())
    lead = self.context_length - 1
    state = [torch.zeros(1, self.hidden) for _ in range(2 * self.layers)]
    for step in range(lead):
        self.advance(inputs[step:step + 1], state)
    state = [part.repeat(count, 1) for part in state]
    drawn = torch.zeros(count, self.prediction_length, dtype=self.fills.dtype)
    for ahead in range(self.prediction_length):
        x = inputs[lead + ahead].repeat(count, 1)
        for i, lag in enumerate(self.lags):
            if lag <= ahead:
                x[:, i] = ((drawn[:, ahead - lag] - center) / scale).clamp(-self.largest_lag, self.largest_lag)
        if ahead > 0:
            x[:, len(self.lags)] = 0.0
        outputs = self.advance(x, state).double()
        positive = torch.softplus(outputs)
        drawn[:, ahead] = $DRAW
    return drawn.clamp(min=0.0) if nonnegative else drawn
)";

std::string_view DrawSource(Head head) {
  if (head == Head::kNegativeBinomial) {
    return "torch.poisson(torch._standard_gamma(1 / (positive[:, 1] + self.least_rate)) * "
           "(positive + self.least_rate).prod(1) * max(mean / self.count_unit, 0.1)) * "
           "self.count_unit";
  }
  if (head == Head::kStudentT) {
    return "center + scale * (outputs[:, 0] + (positive[:, 1] + self.least_spread) * "
           "torch.randn(count) * (torch._standard_gamma(positive[:, 2] / 2 + 1) / "
           "(positive[:, 2] / 2 + 1)).rsqrt())";
  }
  if (head != Head::kNormal) return "center + scale * outputs[:, 0]";
  return "center + scale * (outputs[:, 0] + (positive[:, 1] + self.least_spread) * "
         "torch.randn(count))";
}

// Returns the source of `advance`, which takes one step and updates the state in place.
std::string AdvanceSource(const RecurrentConfig& model) {
  constexpr std::string_view kWeights =
      "self.rnn_weight_ih_l$L, self.rnn_weight_hh_l$L, self.rnn_bias_ih_l$L, self.rnn_bias_hh_l$L";
  std::string_view step = "x = torch.rnn_tanh_cell(x, state[2 * $L], ";
  if (model.cell == Cell::kGru) step = "x = torch.gru_cell(x, state[2 * $L], ";
  if (model.cell == Cell::kLstm) {
    step = "x, state[2 * $L + 1] = torch.lstm_cell(x, state[2 * $L:2 * $L + 2], ";
  }
  std::string source = "def advance(self, x: Tensor, state: List[Tensor]) -> Tensor:\n";
  for (int layer = 0; layer < model.layers; ++layer) {
    source +=
        absl::StrReplaceAll(absl::StrCat("    ", step, kWeights, ")\n    state[2 * $L] = x\n"),
                            {{"$L", absl::StrCat(layer)}});
  }
  return source + "    return torch.linear(x, self.head_weight, self.head_bias)\n";
}

void AddFeatures(ScriptModule& module, const WindowSpec& spec) {
  // Lists are handles, so const ones can be filled.
  const std::array<c10::List<std::string>, 3> names;
  const c10::List<bool> flagged;
  const c10::List<bool> embedded;
  const c10::List<int64_t> slot_starts({0});
  std::vector<double> slot_values;
  std::vector<double> fills;
  std::vector<double> centers;
  std::vector<double> factors;
  std::vector<double> bends;
  for (int f = 0; const Feature& feature : spec.schema.features) {
    const size_t kind = (f >= spec.past_covariates ? 1 : 0) + (f >= spec.covariates() ? 1 : 0);
    names.at(kind).push_back(feature.column);
    flagged.push_back(feature.flag_missing);
    embedded.push_back(feature.embedded);
    if (feature.categorical()) {
      std::ranges::copy(SlotValues(feature), std::back_inserter(slot_values));
    }
    slot_starts.push_back(std::ssize(slot_values));
    fills.push_back(feature.fill);
    centers.push_back(feature.center);
    factors.push_back(feature.factor());
    bends.push_back(feature.clip > 0 ? 1 / feature.clip : 0);
    ++f;
  }
  module.AddAttribute("past_covariates", names[0]);
  module.AddAttribute("future_covariates", names[1]);
  module.AddAttribute("static", names[2]);
  module.AddAttribute("flagged", flagged);
  module.AddAttribute("embedded", embedded);
  module.AddAttribute("slot_starts", slot_starts);
  module.AddBuffer("slot_values", slot_values);
  module.AddBuffer("fills", fills);
  module.AddBuffer("centers", centers);
  module.AddBuffer("factors", factors);
  module.AddBuffer("bends", bends);
}

}  // namespace

absl::StatusOr<std::string> ToTorchScript(const WindowSpec& spec, const RecurrentConfig& model,
                                          const Tensors& weights) {
  return GuardTorch([&]() -> absl::StatusOr<std::string> {
    ScriptModule module("MusterForecaster", spec.schema, weights);
    AddFeatures(module, spec);
    if (model.embedded_slots == 0) module.AddBuffer("embeddings_weight", std::vector<float>());
    module.AddAttribute("context_length", spec.context);
    module.AddAttribute("prediction_length", spec.horizon);
    module.AddAttribute("scale_length", spec.scale_length);
    module.AddAttribute("lags", std::vector<int64_t>(spec.lags.begin(), spec.lags.end()));
    module.AddAttribute("cycles", spec.cycles);
    module.AddAttribute("step_seconds", spec.spacing.Seconds());
    module.AddAttribute("longest_step",
                        spec.spacing.open.empty() ? 2.5 * spec.spacing.Seconds() : kWeek + 1);
    module.AddAttribute("counts", spec.counts);
    module.AddAttribute("count_unit", spec.count_unit);
    module.AddAttribute("spikes", spec.spikes);
    module.AddAttribute("spike_deviations", kLeastSpikeDeviations);
    module.AddAttribute("spike_reach", kSpikeReach);
    module.AddAttribute("target_mean", spec.schema.target.fill);
    module.AddAttribute("spread", spec.spread);
    module.AddAttribute("nonnegative", spec.nonnegative);
    module.AddAttribute("largest_lag", double{spec.scale_length > 0 ? kLargestLag : kLargestFloat});
    module.AddAttribute("level_divisor", kLevelDivisor);
    module.AddAttribute("least_spread", double{kLeastSpread});
    module.AddAttribute("least_rate", double{kLeastRate});
    module.AddAttribute("hidden", model.hidden);
    module.AddAttribute("layers", model.layers);
    module.AddAttribute("paths", model.paths);
    return module.Save(
        absl::StrCat(kWindow, "\n", AdvanceSource(model),
                     absl::StrReplaceAll(kForward, {{"$DRAW", DrawSource(model.head)}})));
  });
}

}  // namespace muster
