#include "worker/link/split_reader.h"

#include <future>
#include <map>
#include <memory>
#include <numeric>

#include "core/base/read_ahead.h"
#include "core/wire/dataset.h"
#include "core/wire/series.h"

namespace muster {
namespace {

// Fetches a dataset's blocks, and checks them.
struct Blocks {
  SplitReader reader;
  Dataset dataset;
  // A share that is larger than the cache would only evict itself before each block's next use.
  bool cached = reader.caches && reader.cache.Fits(dataset.bytes() / reader.members);

  absl::StatusOr<std::string> Fetch(int64_t block) const {
    MUSTER_ASSIGN_OR_RETURN(
        std::string bytes,
        reader.client.GetBlock(dataset.id(), dataset.BytesOf(block), reader.stop));
    MUSTER_RETURN_IF_ERROR(dataset.Verify(block, bytes));
    return bytes;
  }

  absl::StatusOr<std::string> Get(int64_t block) const {
    if (reader.stop.stop_requested()) return absl::CancelledError("stopped");
    const auto fetch = [&](const std::string& /*digest*/) { return Fetch(block); };
    return cached ? reader.cache.Get(dataset.DigestOf(block), fetch) : Fetch(block);
  }
};

// The state behind the Runs that SplitReader::Open returns.
struct OpenSplit {
  Blocks blocks;
  Selection rows;
  FeatureEncoder encoder;
  Block block;
  // The prefetches under way, by run. They come last, so that they end before the other members are
  // destroyed.
  std::multimap<int64_t, std::future<absl::StatusOr<std::string>>> arriving;

  absl::Status Read(int64_t run, EncodedRows& out) {
    auto announced = arriving.extract(run);
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes,
                            announced ? announced.mapped().get() : blocks.Get(run));
    MUSTER_RETURN_IF_ERROR(blocks.dataset.Decode(run, bytes, encoder.used(), block));
    return encoder.Encode(block, rows.Members(block.rows), out);
  }
};

}  // namespace

absl::StatusOr<std::string> SplitReader::Blob(const std::string& digest) const {
  const auto fetch = [this](const std::string& missed) { return client.GetBlob(missed, stop); };
  return caches ? cache.Get(digest, fetch) : fetch(digest);
}

absl::StatusOr<v1::GetSegmentsResponse> SplitReader::ListSegments(
    v1::GetSegmentsRequest request, const std::stop_token& until) const {
  *request.mutable_seat() = seat;
  return client.GetSegments(request, until);
}

absl::StatusOr<Runs> SplitReader::Open(const v1::Split& split, const Schema& schema,
                                       const Supervision& supervision) const {
  const auto fetch = [this](const std::string& digest) { return Blob(digest); };
  MUSTER_ASSIGN_OR_RETURN(Dataset dataset, Dataset::Fetch(fetch, split.dataset()));
  MUSTER_ASSIGN_OR_RETURN(Selection rows, dataset.FetchSelection(fetch, split));
  Supervision numbered = supervision;
  numbered.first_id = split.first_id();
  MUSTER_ASSIGN_OR_RETURN(FeatureEncoder encoder,
                          FeatureEncoder::Create(schema, numbered, dataset.columns()));
  Runs runs{.shape = schema.Shape(), .sizes = dataset.RunSizes(rows)};
  if (std::reduce(runs.sizes.begin(), runs.sizes.end()) != split.ledger().count()) {
    return absl::DataLossError("the data does not hold the rows that the job's plan counts");
  }
  const auto open = std::make_shared<OpenSplit>(Blocks{*this, std::move(dataset)}, std::move(rows),
                                                std::move(encoder));
  runs.read = [open](int64_t run, EncodedRows& out) { return open->Read(run, out); };
  runs.announce = [open](int64_t run) {
    open->arriving.emplace(run, std::async(std::launch::async, &Blocks::Get, &open->blocks, run));
  };
  return runs;
}

absl::StatusOr<SeriesPoints> SplitReader::LoadSeries(const v1::Split& split,
                                                     const WindowSpec& spec) const {
  const auto fetch = [this](const std::string& digest) { return Blob(digest); };
  MUSTER_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Fetch(fetch, split.dataset()));
  MUSTER_ASSIGN_OR_RETURN(const Selection origins, dataset.FetchSelection(fetch, split));
  MUSTER_ASSIGN_OR_RETURN(const std::string index, Blob(split.series()));
  const size_t covariates = spec.covariates();
  if (origins.size() != split.ledger().count() || dataset.columns().size() != 1 + covariates) {
    return absl::DataLossError("the data does not hold the windows that the job's plan counts");
  }
  SeriesPoints points{.origins = origins.Members({0, dataset.rows()})};
  MUSTER_ASSIGN_OR_RETURN(points.series, DecodeSeriesIndex(index, spec, dataset.rows()));
  points.target.reserve(dataset.rows());
  points.covariates.resize(dataset.rows() * covariates);

  Blocks blocks{*this, dataset};
  // Every member needs all the blocks of a series, so the cache must hold the whole dataset.
  blocks.cached = cache.Fits(dataset.bytes());
  int64_t next = 0;
  ReadAhead<std::string> arriving(4, [&]() -> absl::StatusOr<std::optional<std::string>> {
    if (next == dataset.blocks()) return std::nullopt;
    return blocks.Get(next++);
  });
  const std::vector<bool> all(dataset.columns().size(), true);
  Block block;
  for (int64_t b = 0; b < dataset.blocks(); ++b) {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, arriving.Next());
    MUSTER_RETURN_IF_ERROR(dataset.Decode(b, bytes, all, block));
    const std::vector<double>& target = block.columns.front().numbers;
    points.target.insert(points.target.end(), target.begin(), target.end());
    for (size_t c = 0; c < covariates; ++c) {
      for (size_t row = block.rows.begin; const double value : block.columns[1 + c].numbers) {
        points.covariates[row++ * covariates + c] = static_cast<float>(value);
      }
    }
  }
  return points;
}

}  // namespace muster
