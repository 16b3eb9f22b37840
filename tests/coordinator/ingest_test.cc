#include "coordinator/storage/ingest.h"

#include "arrow/buffer.h"
#include "arrow/io/memory.h"
#include "arrow/ipc/writer.h"
#include "arrow/json/from_string.h"
#include "arrow/record_batch.h"
#include "coordinator/storage/stored_dataset.h"
#include "core/base/files.h"
#include "core/wire/digest.h"
#include "tests/expect.h"

namespace muster {
namespace {

// An IPC stream of `rows` rows, cut into batches, with a column of numbers and one of words.
std::string Stream(int rows, int batch_rows, const std::shared_ptr<arrow::DataType>& number_type) {
  std::string numbers = "[null";
  std::string words = "[null";
  for (int row = 1; row < rows; ++row) {
    absl::StrAppend(&numbers, ",", row % 100);
    absl::StrAppend(&words, ",\"w", row % 7, "\"");
  }
  const auto schema =
      arrow::schema({arrow::field("n", number_type), arrow::field("w", arrow::utf8())});
  const auto whole =
      arrow::RecordBatch::Make(schema, rows,
                               {*arrow::json::ArrayFromJSONString(number_type, numbers + "]"),
                                *arrow::json::ArrayFromJSONString(arrow::utf8(), words + "]")});
  const auto sink = *arrow::io::BufferOutputStream::Create();
  const auto writer = *arrow::ipc::MakeStreamWriter(sink, schema);
  for (int row = 0; row < rows; row += batch_rows) {
    EXPECT_TRUE(writer->WriteRecordBatch(*whole->Slice(row, batch_rows)).ok());
  }
  EXPECT_TRUE(writer->Close().ok());
  return (*sink->Finish())->ToString();
}

class IngestTest : public testing::Test {
 protected:
  absl::StatusOr<std::string> Dataset(const std::string& stream, size_t piece = 1 << 20) const {
    Ingest ingest(*store_);
    v1::IngestRequest request;
    for (size_t at = 0; at < stream.size(); at += piece) {
      request.set_arrow_ipc(stream.substr(at, piece));
      MUSTER_RETURN_IF_ERROR(ingest.Take(request).status());
    }
    request.Clear();
    request.set_complete(true);
    request.set_fingerprint(Digest(stream));
    MUSTER_ASSIGN_OR_RETURN(const auto response, ingest.Take(request));
    return response.value_or(v1::IngestResponse()).dataset();
  }

  absl::StatusOr<std::vector<Block>> Blocks(const std::string& id) const {
    MUSTER_ASSIGN_OR_RETURN(StoredDataset dataset,
                            StoredDataset::Open(*store_, id, [] { return false; }));
    std::vector<Block> blocks;
    MUSTER_RETURN_IF_ERROR(dataset.ForEachBlock(Selection::All(dataset.rows()), {true, true},
                                                [&](const Block& block, auto /*ids*/) {
                                                  blocks.push_back(block);
                                                  return absl::OkStatus();
                                                }));
    return blocks;
  }

  TemporaryFolder folder_;
  std::unique_ptr<DatasetStore> store_ = Must(DatasetStore::Open(folder_.path(), {}));
};

TEST_F(IngestTest, TheSameRowsGiveTheSameDatasetHoweverTheyArrive) {
  const std::string dataset = Must(Dataset(Stream(140'000, 140'000, arrow::float64())));
  EXPECT_EQ(Must(Dataset(Stream(140'000, 999, arrow::int8()), 1001)), dataset);
  EXPECT_NE(Must(Dataset(Stream(139'999, 999, arrow::int8()))), dataset);

  const std::vector<Block> blocks = Must(Blocks(dataset));
  ASSERT_EQ(blocks.size(), 5);
  EXPECT_TRUE(blocks[0].columns[0].IsMissing(0) && blocks[0].columns[1].IsMissing(0));
  const BlockColumn& words = blocks[4].columns[1];
  EXPECT_EQ(blocks[4].columns[0].numbers.back(), 139'999 % 100);
  EXPECT_EQ(words.words.at(words.codes.back()), absl::StrCat("w", 139'999 % 7));
}

TEST_F(IngestTest, AStreamCutAnywhereMakesNoDataset) {
  const std::string stream = Stream(6, 2, arrow::float64());
  for (size_t size = 0; size < stream.size(); ++size) {
    ASSERT_TRUE(FailsWith(Dataset(stream.substr(0, size)), "bad Arrow stream")) << size << " bytes";
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(IngestTest, RefusesATypeThatItCannotHoldByName) {
  EXPECT_TRUE(
      FailsWith(Dataset(Stream(3, 3, arrow::date32())), "column \"n\" has the type date32"));
}

TEST_F(IngestTest, ADamagedBlockIsNoticedAndASecondUploadMendsIt) {
  const std::string stream = Stream(6, 2, arrow::float64());
  const std::string dataset = Must(Dataset(stream));
  std::string bytes = Must(ReadFile(folder_.path() / dataset / "blocks"));
  bytes.back() ^= 1;
  Must(WriteFile(folder_.path() / dataset / "blocks", bytes));
  EXPECT_TRUE(store_->FindUpload(Digest(stream)).has_value());
  EXPECT_TRUE(FailsWith(Blocks(dataset), "is damaged"));
  EXPECT_FALSE(store_->FindUpload(Digest(stream)).has_value());
  Must(Dataset(stream));
  EXPECT_EQ(Must(Blocks(dataset)).size(), 1);
}

TEST_F(IngestTest, AFullStoreDropsTheLeastRecentlyUsedButNothingInUse) {
  const auto upload = [this](int rows) { return Dataset(Stream(rows, rows, arrow::float64())); };
  store_ = Must(DatasetStore::Open(folder_.path(), {.dataset_bytes = 12'000}));
  const std::string oldest = Must(upload(1000));
  const std::string newer = Must(upload(1001));
  EXPECT_TRUE(FailsWith(upload(1002), "does not fit in the coordinator's --dataset-size"))
      << "both await their jobs";
  const DatasetStore::Pin pin = store_->AcquirePin(oldest);
  store_->AcquirePin(newer);
  Must(upload(1002));
  EXPECT_TRUE(Blocks(oldest).ok());
  EXPECT_TRUE(FailsWith(Blocks(newer), "holds no dataset"));
}

TEST_F(IngestTest, RefusesAnEmptyManifestANewerFormatAndANameThatIsNoDigest) {
  v1::Manifest manifest;
  const auto store = [&] {
    return Must(Must(store_->NewDraft())->Commit(manifest.SerializeAsString()));
  };
  manifest.set_format_version(kDatasetFormatVersion);
  EXPECT_TRUE(FailsWith(Blocks(store()), "is not a dataset"));
  manifest.set_format_version(kNewestDatasetFormatVersion + 1);
  EXPECT_TRUE(FailsWith(Blocks(store()), "reads up to 2"));
  EXPECT_TRUE(FailsWith(Blocks("../muster.db"), "is not a SHA-256 digest"));
}

}  // namespace
}  // namespace muster
