#include "worker/link/split_reader.h"

#include <future>
#include <map>
#include <memory>
#include <numeric>

#include "core/wire/dataset.h"

namespace muster {
namespace {

struct OpenSplit {
  SplitReader reader;
  Dataset dataset;
  Selection rows;
  FeatureEncoder encoder;
  bool cached;
  Block block;
  // Last, so that these end before the rest goes.
  std::multimap<int64_t, std::future<absl::StatusOr<std::string>>> arriving;

  absl::StatusOr<std::string> Fetch(int64_t run) const {
    MUSTER_ASSIGN_OR_RETURN(
        std::string bytes, reader.client.GetBlock(dataset.id(), dataset.BytesOf(run), reader.stop));
    MUSTER_RETURN_IF_ERROR(dataset.Verify(run, bytes));
    return bytes;
  }

  absl::StatusOr<std::string> Get(int64_t run) const {
    const auto fetch = [&](const std::string& /*digest*/) { return Fetch(run); };
    return cached ? reader.cache.Get(dataset.DigestOf(run), fetch) : Fetch(run);
  }

  absl::Status Read(int64_t run, EncodedRows& out) {
    if (reader.stop.stop_requested()) return absl::CancelledError("stopped");
    auto announced = arriving.extract(run);
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes,
                            announced ? announced.mapped().get() : Get(run));
    MUSTER_RETURN_IF_ERROR(dataset.Decode(run, bytes, encoder.used(), block));
    return encoder.Encode(block, rows.Members(block.rows), out);
  }
};

}  // namespace

absl::StatusOr<std::string> SplitReader::Blob(const std::string& digest) const {
  return cache.Get(digest,
                   [this](const std::string& missed) { return client.GetBlob(missed, stop); });
}

absl::StatusOr<Runs> SplitReader::Open(const v1::Split& split, const Schema& schema,
                                       const Supervision& supervision) const {
  const auto fetch = [this](const std::string& digest) { return Blob(digest); };
  MUSTER_ASSIGN_OR_RETURN(Dataset dataset, Dataset::Fetch(fetch, split.dataset()));
  MUSTER_ASSIGN_OR_RETURN(Selection rows, dataset.FetchSelection(fetch, split));
  MUSTER_ASSIGN_OR_RETURN(FeatureEncoder encoder,
                          FeatureEncoder::Create(schema, supervision, dataset.columns()));
  Runs runs{.shape = schema.Shape(), .sizes = dataset.RunSizes(rows)};
  if (std::reduce(runs.sizes.begin(), runs.sizes.end()) != split.ledger().count()) {
    return absl::DataLossError("the data does not hold the rows that the job's plan counts");
  }
  // A share that is larger than the cache would only evict itself before each block's next use.
  const bool cached = cache.Fits(dataset.BytesOf(dataset.blocks() - 1).end / members);
  const auto open = std::make_shared<OpenSplit>(*this, std::move(dataset), std::move(rows),
                                                std::move(encoder), cached);
  runs.read = [open](int64_t run, EncodedRows& out) { return open->Read(run, out); };
  runs.announce = [open](int64_t run) {
    open->arriving.emplace(run, std::async(std::launch::async, &OpenSplit::Get, open.get(), run));
  };
  return runs;
}

}  // namespace muster
