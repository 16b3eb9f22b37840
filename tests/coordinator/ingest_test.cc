#include "coordinator/ingest.h"

#include "arrow/buffer.h"
#include "arrow/io/memory.h"
#include "arrow/ipc/writer.h"
#include "arrow/json/from_string.h"
#include "arrow/record_batch.h"
#include "core/wire/block_format.h"
#include "core/wire/files.h"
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
    Ingest ingest(blobs_);
    for (size_t at = 0; at < stream.size(); at += piece) {
      MUSTER_RETURN_IF_ERROR(ingest.Consume(stream.substr(at, piece)));
    }
    MUSTER_ASSIGN_OR_RETURN(const Ingest::Dataset dataset, ingest.Finish());
    return dataset.id;
  }

  absl::StatusOr<std::vector<Block>> Blocks(const std::string& dataset) const {
    MUSTER_ASSIGN_OR_RETURN(const v1::Manifest manifest, FetchManifest(fetch_, dataset));
    std::vector<Block> blocks;
    MUSTER_RETURN_IF_ERROR(ForEachBlock(fetch_, manifest,
                                        Split(manifest.rows(), 0, {0, manifest.rows()}),
                                        [&](const Block& block, auto /*ids*/) {
                                          blocks.push_back(block);
                                          return absl::OkStatus();
                                        }));
    return blocks;
  }

  TemporaryFolder folder_;
  BlobStore blobs_ = Must(BlobStore::Open(folder_.path()));
  FetchBlob fetch_ = [this](const std::string& digest) { return blobs_.Get(digest); };
};

TEST_F(IngestTest, TheSameRowsGiveTheSameDatasetHoweverTheyArrive) {
  const std::string dataset = Must(Dataset(Stream(140'000, 140'000, arrow::float64())));
  EXPECT_EQ(Must(Dataset(Stream(140'000, 999, arrow::int8()), 1001)), dataset);
  EXPECT_NE(Must(Dataset(Stream(139'999, 999, arrow::int8()))), dataset);

  const std::vector<Block> blocks = Must(Blocks(dataset));
  ASSERT_EQ(blocks.size(), 2);
  EXPECT_TRUE(blocks[0].columns[0].IsMissing(0) && blocks[0].columns[1].IsMissing(0));
  const BlockColumn& words = blocks[1].columns[1];
  EXPECT_EQ(blocks[1].columns[0].numbers.back(), 139'999 % 100);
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
  const std::string block = Must(FetchManifest(fetch_, dataset)).blocks(0);
  Must(WriteFile(folder_.path() / block, "rot"));
  EXPECT_TRUE(FailsWith(Blocks(dataset), "is damaged"));
  Must(Dataset(stream));
  EXPECT_EQ(Must(Blocks(dataset)).size(), 1);
}

TEST_F(IngestTest, RefusesAnEmptyManifestANewerFormatAndANameThatIsNoDigest) {
  v1::Manifest manifest;
  manifest.set_format_version(kDatasetFormatVersion);
  EXPECT_TRUE(
      FailsWith(Blocks(Must(blobs_.Put(manifest.SerializeAsString()))), "is not a dataset"));
  manifest.set_format_version(kDatasetFormatVersion + 1);
  EXPECT_TRUE(FailsWith(Blocks(Must(blobs_.Put(manifest.SerializeAsString()))), "reads up to 1"));
  EXPECT_TRUE(FailsWith(Blocks("../muster.db"), "is not a SHA-256 digest"));
}

}  // namespace
}  // namespace muster
