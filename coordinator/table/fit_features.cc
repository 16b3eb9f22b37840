#include "coordinator/table/fit_features.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "coordinator/spec/user_model_rules.h"
#include "coordinator/storage/category_limits.h"
#include "coordinator/table/vocabulary.h"
#include "core/base/limits.h"
#include "core/base/wording.h"
#include "core/data/moments.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

// A column with fewer values than this is never taken for an id, since so few may ascend by chance
// or by design.
constexpr int64_t kLeastIds = 30;
// The knots of more features would swell the schema, which has to fit in one message.
constexpr int64_t kMostKnottedFeatures = 4096;

bool IsNamedLikeAnId(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return lower == "id" || lower == "index" || lower == "rowid" || lower == "rownames" ||
         lower.ends_with("_id") || lower.ends_with(" id") || name.ends_with("Id") ||
         name.ends_with("ID");
}

// The statistics of one column, gathered in one pass over the training rows.
class ColumnProfile {
 public:
  // With a `dtype`, the column is one tensor. `ragged_unit` is as in Feature.
  ColumnProfile(const Dataset& dataset, size_t place, bool categorical, std::string dtype = "",
                int ragged_unit = 0)
      : place_(place),
        column_(dataset.columns()[place_]),
        categorical_(categorical || column_.type == ColumnType::kText),
        dtype_(std::move(dtype)),
        ragged_unit_(ragged_unit),
        whole_(column_.type == ColumnType::kNumber && dtype_.empty()) {
    if (!categorical_) moments_.resize(dtype_.empty() ? column_.width : 1);
  }

  size_t place() const { return place_; }
  const Column& column() const { return column_; }
  bool image() const { return column_.type == ColumnType::kImage; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  int64_t features() const { return std::max<int64_t>(1, std::ssize(moments_)); }

  void Add(const Block& block, std::span<const uint64_t> ids, std::vector<double>& scratch) {
    if (categorical_) return vocabulary_.Add(block, place_, ids);
    if (image()) return;
    const std::vector<double>& all = block.columns[place_].numbers;
    if (!dtype_.empty()) {
      for (const uint64_t id : ids) {
        const std::span<const double> row =
            block.columns[place_].NumbersOf(id - block.rows.begin, block.rows.size());
        moments_.front().Add(row);
        if (ragged_unit_ > 0)
          ++lengths_.try_emplace(row.size(), Length{.first_id = id}).first->second.count;
      }
      return;
    }
    for (int element = 0; element < column_.width; ++element) {
      std::span<const double> numbers = all;
      if (ids.size() < all.size()) {
        scratch.resize(ids.size());
        for (size_t i = 0; i < ids.size(); ++i) {
          scratch[i] = all[(ids[i] - block.rows.begin) * column_.width + element];
        }
        numbers = scratch;
      }
      moments_[element].Add(numbers);
      if (whole_) Follow(numbers);
    }
  }

  // Adds the values of the rows `ids` to the sample for a robust scale.
  void Sample(const Block& block, std::span<const uint64_t> ids) {
    constexpr size_t kMostOfATensor = 61;  // A prime, so as not to keep in step with its shape.
    if (categorical_ || image()) return;
    samples_.resize(moments_.size());
    for (const uint64_t id : ids) {
      const std::span<const double> row =
          block.columns[place_].NumbersOf(id - block.rows.begin, block.rows.size());
      const size_t count = dtype_.empty() ? row.size() : std::min(row.size(), kMostOfATensor);
      for (size_t i = 0; i < count; ++i)
        samples_[dtype_.empty() ? i : 0].push_back(row[i * row.size() / count]);
    }
  }

  // Gives up the sample of a column of numbers, whose feature is then not scaled robustly.
  std::vector<double> TakeSample() {
    return samples_.empty() ? std::vector<double>() : std::exchange(samples_, {}).front();
  }

  bool HasValues() const {
    return image() || vocabulary_.size() > 0 ||
           std::ranges::any_of(moments_, [](const Moments& moments) {
             return moments.count + moments.too_large > 0;
           });
  }

  bool HasLargeValues() const {
    return std::ranges::any_of(moments_, [](const Moments& each) { return each.too_large > 0; });
  }

  // Whether the column holds whole numbers that count the rows, in order or not, or whose column is
  // named like an id.
  bool LooksLikeAnId(int64_t dataset_rows) const {
    if (categorical_ || !whole_ || moments_.front().count < kLeastIds) return false;
    return Counts(dataset_rows) || (IsNamedLikeAnId(column_.name) && Span() > kLeastIds);
  }

  // Whether each row has a value of its own that only names it: a text, or a number in a column
  // that is named as an id.
  bool IsUniqueId(int64_t training_rows, int64_t dataset_rows) const {
    if (training_rows < kLeastIds) return false;
    if (column_.type == ColumnType::kText) return std::cmp_equal(vocabulary_.size(), training_rows);
    return LooksLikeAnId(dataset_rows) && IsNamedLikeAnId(column_.name) && Counts(dataset_rows);
  }

  // Fails if so few of `rows` lists have an odd length that those are more likely to be damaged.
  absl::Status CheckLengthsVary(int64_t rows) const {
    if (lengths_.size() < 2) return absl::OkStatus();
    const auto usual =
        std::ranges::max_element(lengths_, {}, [](const auto& each) { return each.second.count; });
    const int64_t others = rows - usual->second.count;
    if (100 * others > rows) return absl::OkStatus();
    const auto odd = usual == lengths_.begin() ? std::next(usual) : lengths_.begin();
    return Invalid(
        "model.inputs: all but ", others, " of the lists in column \"", column_.name, "\" have ",
        usual->first, " values, and row ", odd->second.first_id + 1, " has ", odd->first,
        ". If such rows are bad, give the input its shape. To pad them, give it a pad, such as 0.");
  }

  void AppendFeatures(const std::string& scale, bool knots, std::vector<Feature>& features) const {
    const Feature base{
        .column = column_.name,
        .type = column_.type,
        .width = ragged_unit_ > 0
                     ? std::max(ragged_unit_, static_cast<int>(lengths_.rbegin()->first))
                     : column_.width,
        .dtype = dtype_,
        .ragged_unit = ragged_unit_};
    const bool scaled = !image() && (dtype_.empty() || !FindTensorType(dtype_)->whole);
    if (categorical_) {
      Feature& feature = features.emplace_back(base);
      feature.categories = vocabulary_.Sorted();
      feature.embedded = feature.categories.size() > kMostOneHot;
      feature.flag_missing = vocabulary_.missing() > 0;
    }
    for (int element = 0; const Moments& moments : moments_) {
      Feature& feature = features.emplace_back(base);
      feature.element = element++;
      FitScaler(moments, scaled ? scale : "none", feature);
      if (scaled && !samples_.empty()) FitRobustly(moments, samples_[feature.element], feature);
      if (knots && !samples_.empty()) FitKnots(samples_[feature.element], feature);
    }
  }

 private:
  double Span() const { return moments_.front().most - moments_.front().least + 1; }
  bool Counts(int64_t rows) const { return ascending_ || Span() == static_cast<double>(rows); }

  // Tracks whether the numbers are whole and ascending. Once they have stopped ascending, a few
  // from each block are enough to tell.
  void Follow(std::span<const double> numbers) {
    for (const double number :
         ascending_ ? numbers : numbers.first(std::min(numbers.size(), size_t{8}))) {
      whole_ &= number == std::floor(number);
      ascending_ &= number > std::exchange(last_, number);
    }
  }

  size_t place_;
  Column column_;
  bool categorical_;
  std::string dtype_;
  int ragged_unit_;
  struct Length {
    int64_t count = 0;
    uint64_t first_id = 0;
  };
  std::map<size_t, Length> lengths_;  // Of a ragged column's lists.
  Vocabulary vocabulary_{kMaxCategories};
  std::vector<Moments> moments_;              // For each element, or for a whole tensor.
  std::vector<std::vector<double>> samples_;  // For each of `moments_`, if any rows were sampled.
  bool whole_;
  bool ascending_ = true;
  double last_ = -std::numeric_limits<double>::infinity();
};

// The schema has to reach the workers in one message.
absl::Status CheckVocabularies(const std::vector<ColumnProfile>& profiles) {
  size_t bytes = 0;
  for (const ColumnProfile& profile : profiles) {
    bytes += profile.vocabulary().bytes();
    if (!profile.vocabulary().overflowed()) continue;
    return At("data.train", TooManyCategories(profile.column().name));
  }
  if (bytes <= kMaxSchemaBytes) return absl::OkStatus();
  const auto largest = std::ranges::max_element(
      profiles, {}, [](const ColumnProfile& profile) { return profile.vocabulary().bytes(); });
  return At("data.train", CategoryNamesTooLong(largest->column().name));
}

absl::StatusOr<ColumnProfile> ProfileOfInput(const v1::ModelInput& input, const Dataset& dataset) {
  const size_t place = dataset.ColumnIndex(input.column());
  const Column& column = dataset.columns()[place];
  const std::string subject =
      absl::StrCat("model.inputs: column \"", input.column(), "\" holds ", Contents(column.type));
  if (input.has_image() != (column.type == ColumnType::kImage)) {
    return Invalid(subject, input.has_image()
                                ? ", not the bytes of images"
                                : ", so it needs their size, as in image: {size: 224}");
  }
  if (!input.has_image() && column.type != ColumnType::kNumber &&
      column.type != ColumnType::kList) {
    return Invalid(subject, ", but a tensor needs numbers or lists of them");
  }
  const int unit = column.ragged && input.shape().empty() ? 1 : RaggedUnit(input);
  if (column.ragged && unit == 0)
    return Invalid(subject, " of several lengths, so one side of its shape must be -1");
  return ColumnProfile(dataset, place, false, input.dtype(), unit);
}

absl::StatusOr<std::vector<ColumnProfile>> ProfilesOf(const v1::JobSpec& spec,
                                                      const std::vector<std::string>& columns,
                                                      const Dataset& dataset) {
  std::vector<ColumnProfile> profiles;
  for (const v1::ModelInput& input : spec.model().inputs()) {
    MUSTER_ASSIGN_OR_RETURN(ColumnProfile profile, ProfileOfInput(input, dataset));
    profiles.push_back(std::move(profile));
  }
  if (!profiles.empty()) return profiles;

  const auto& categorical = spec.data().categorical();
  const absl::flat_hash_set<std::string> listed(categorical.begin(), categorical.end());
  absl::flat_hash_map<std::string_view, size_t>
      places;  // ColumnIndex would search them all for each.
  for (size_t place = 0; const Column& column : dataset.columns())
    places.emplace(column.name, place++);
  int64_t features = 0;
  for (const std::string& name : columns) {
    const ColumnProfile& profile =
        profiles.emplace_back(dataset, places.at(name), listed.contains(name));
    if (listed.contains(name) && profile.column().type == ColumnType::kList) {
      return Invalid("data.categorical: column \"", name, "\" holds lists");
    }
    if (profile.image() || profile.column().ragged) {
      return Invalid("data.train: column \"", name, "\" holds ",
                     profile.image() ? "images" : "lists of several lengths",
                     ", which only a model of type torch can take, through model.inputs");
    }
    features += profile.features();
  }
  if (features <= kMaxFeatures) return profiles;
  return Invalid("data.train: has ", features, " features; the limit is ", kMaxFeatures,
                 ". A model of type torch can take longer lists through model.inputs.");
}

// A user's model has a fixed number of inputs, and no embeddings of Muster's.
void DropEmbeddingsAndFlags(std::vector<Feature>& features, std::vector<std::string>& notices) {
  std::vector<std::string> filled;
  for (Feature& feature : features) {
    feature.embedded = false;
    const bool gaps = std::exchange(feature.flag_missing, false) && !feature.tensor();
    if (gaps && (filled.empty() || filled.back() != feature.column)) {
      filled.push_back(feature.column);
    }
  }
  if (filled.empty()) return;
  notices.push_back(absl::StrCat("there are gaps in ", NamedColumns(filled),
                                 ". The model gets the mean for a missing number, and zeros for a "
                                 "missing category."));
}

// Ids tell nothing of new rows, and in a sorted file they give the labels away. A user's model has
// a fixed width, so its features stay as they are.
void LeaveOutIds(const v1::JobSpec& spec, int64_t training_rows, int64_t dataset_rows,
                 std::vector<ColumnProfile>& profiles, std::vector<std::string>& notices) {
  const auto is_id = [&](const ColumnProfile& profile) {
    return profile.IsUniqueId(training_rows, dataset_rows) &&
           std::ranges::count(spec.data().categorical(), profile.column().name) == 0;
  };
  const auto remains = [&](const ColumnProfile& profile) {
    return profile.HasValues() && !is_id(profile);
  };
  if (IsUserModel(spec) || !spec.data().features().empty() ||
      std::ranges::none_of(profiles, remains)) {
    return;
  }
  std::vector<std::string> ids;
  for (const ColumnProfile& profile : profiles) {
    if (is_id(profile)) ids.push_back(profile.column().name);
  }
  if (std::erase_if(profiles, is_id) == 0) return;
  notices.push_back(absl::StrCat("left out ", NamedColumns(ids),
                                 " as an id, which each row has to itself. To use it all the same, "
                                 "list it in data.features."));
}

// A target gets no robust scale, whose clip would cap it. But a loss that shrugs off outliers must
// not have the other values squeezed together by them.
Feature FitNumericTarget(const v1::JobSpec& spec, ColumnProfile profile,
                         std::vector<std::string>& notices) {
  std::vector<double> sample = profile.TakeSample();
  std::vector<Feature> features;
  profile.AppendFeatures(spec.data().scale(), /*knots=*/false, features);
  Feature& target = features.front();
  const std::optional<Feature> usual = ScaleWithoutOutliers(target, std::move(sample));
  const std::string& loss = spec.train().loss();
  if (usual && (loss == "mae" || loss == "huber")) return *usual;
  if (usual && (loss.empty() || loss == "mse")) {
    notices.push_back(
        absl::StrCat("a few values of the target \"", target.column,
                     "\" lie so far from the rest that a squared loss will heed little else. If "
                     "they are mistakes, remove them, or set train.loss: mae."));
  }
  if (target.scale == 0) target.scale = 1;
  return target;
}

}  // namespace

absl::StatusOr<FittedSchema> FitFeatures(const v1::JobSpec& spec,
                                         const std::vector<std::string>& columns,
                                         const Feature& target, StoredDataset& dataset,
                                         const Selection& train,
                                         std::vector<std::string>& notices) {
  const v1::DataSpec& data = spec.data();
  MUSTER_ASSIGN_OR_RETURN(std::vector<ColumnProfile> profiles, ProfilesOf(spec, columns, dataset));
  const bool fits_target = target.type != ColumnType::kNone && !target.categorical();
  const bool robust = data.scale() == "robust";
  int64_t width = 0;
  for (const ColumnProfile& profile : profiles) width += profile.features();
  const int64_t sample_rows = std::clamp<int64_t>((1 << 22) / width, 128, kScalingSample);
  const int64_t rows = train.size();
  std::vector<uint64_t> sampled;
  if (fits_target) profiles.emplace_back(dataset, dataset.ColumnIndex(target.column), false);
  std::vector<bool> wanted(dataset.columns().size());
  for (const ColumnProfile& profile : profiles) wanted[profile.place()] = !profile.image();
  std::vector<double> scratch;
  MUSTER_RETURN_IF_ERROR(dataset.ForEachBlock(train, wanted, [&](const Block& block, auto ids) {
    for (ColumnProfile& profile : profiles) profile.Add(block, ids, scratch);
    sampled.clear();
    for (const uint64_t id : ids.first(robust ? ids.size() : 0)) {
      if (IsSampled(id, rows, sample_rows)) sampled.push_back(id);
    }
    for (ColumnProfile& profile : std::span(profiles).first(robust ? profiles.size() : 0))
      profile.Sample(block, sampled);
    return CheckVocabularies(profiles);
  }));

  for (size_t index = 0; const v1::ModelInput& input : spec.model().inputs()) {
    if (!input.has_pad()) MUSTER_RETURN_IF_ERROR(profiles[index].CheckLengthsVary(rows));
    ++index;
  }
  FittedSchema fitted{
      .schema = {.target = target},
      .has_large_values = std::ranges::any_of(profiles, &ColumnProfile::HasLargeValues)};
  std::vector<Feature>& features = fitted.schema.features;
  if (fits_target) {
    fitted.schema.target = FitNumericTarget(spec, std::move(profiles.back()), notices);
    profiles.pop_back();
  }
  LeaveOutIds(spec, rows, dataset.rows(), profiles, notices);
  const bool knots = FindModelType(spec)->has_knots && width <= kMostKnottedFeatures;
  std::vector<std::string> empty;
  for (const ColumnProfile& profile : profiles) {
    if (!profile.HasValues()) {
      empty.push_back(profile.column().name);
      continue;
    }
    profile.AppendFeatures(data.scale(), knots, features);
    if (!profile.LooksLikeAnId(dataset.rows())) continue;
    notices.push_back(absl::StrCat("column \"", profile.column().name,
                                   "\" looks like an id or a row number. If it is one, add it to "
                                   "data.ignore."));
  }
  if (features.empty()) return Invalid("data.train: no feature has a value in any training row");
  if (!empty.empty()) {
    notices.push_back(
        absl::StrCat("left out ", NamedColumns(empty), " with no value in any training row"));
  }
  if (IsUserModel(spec)) DropEmbeddingsAndFlags(features, notices);
  return fitted;
}

}  // namespace muster
