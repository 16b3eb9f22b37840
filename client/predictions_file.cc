#include "client/predictions_file.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "client/results_folder.h"
#include "client/row_writer.h"
#include "core/softmax.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

RowWriter::Layout LayoutOf(const PredictionsFile& file) {
  RowWriter::Layout layout{file.kept.names(), file.kept.types()};
  layout.names.emplace_back("prediction");
  if (!file.target.categorical()) return layout;
  const bool numbers = file.target.type == ColumnType::kNumber;
  TextType& classes = layout.types.emplace_back(TextType{.integers = numbers, .numbers = numbers});
  for (const std::string& name : file.target.categories) {
    classes.Observe(name);
    layout.names.push_back("p_" + name);
  }
  return layout;
}

absl::Status WriteRow(PredictionsFile& file, std::span<const float> outputs,
                      std::vector<std::string>& texts, std::vector<double>& numbers,
                      RowWriter& writer) {
  MUSTER_RETURN_IF_ERROR(file.kept.ReadRow(texts));
  if (file.target.categorical()) {
    texts.push_back(file.target.categories[LikeliestClass(outputs)]);
    Softmax(outputs, numbers);
  } else {
    numbers.front() = outputs.front() * file.target.scale + file.target.center;
  }
  return writer.Write(texts, numbers);
}

absl::StatusOr<int64_t> WriteAll(PredictionsFile& file, Cluster& cluster, const v1::Job& job,
                                 File& out) {
  const auto open = file.path.ends_with(".parquet") ? RowWriter::Parquet : RowWriter::Csv;
  MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<RowWriter> writer, open(out, LayoutOf(file)));
  const size_t width = std::max<size_t>(1, file.target.categories.size());
  std::vector<std::string> texts;
  std::vector<double> numbers(width);
  int64_t rows = 0;
  for (const std::string& digest : job.predictions()) {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, cluster.GetBlob(digest));
    v1::Predictions part;
    if (!part.ParseFromString(bytes) || part.first_row() != rows ||
        part.outputs().size() % width != 0) {
      return absl::DataLossError(absl::StrCat("the predictions do not go on from row ", rows));
    }
    for (std::span<const float> rest(part.outputs()); !rest.empty();
         rest = rest.subspan(width), ++rows) {
      MUSTER_RETURN_IF_ERROR(WriteRow(file, rest.first(width), texts, numbers, *writer));
    }
  }
  MUSTER_RETURN_IF_ERROR(writer->Finish());
  return rows;
}

}  // namespace

absl::Status PredictionsFile::Check(const SourceSpec& input) const {
  std::set<std::string> names;
  for (const std::string& name : LayoutOf(*this).names) {
    if (!names.insert(name).second)
      return Invalid("--keep: the output would have two columns named \"", name, "\"");
  }
  if (path == kStandardInput) return absl::OkStatus();
  std::error_code ignored;
  if ((!path.ends_with(".csv") && !path.ends_with(".parquet")) || fs::is_directory(path, ignored)) {
    return Invalid("--out: expected a .csv or .parquet file, or - for standard output, but got \"",
                   path, "\"");
  }
  for (const std::string& file : input.paths) {
    if (fs::equivalent(file, path, ignored))
      return Invalid("--out: ", path, " is also the input, which would be lost");
  }
  return ResultsFolder::Check(fs::absolute(path, ignored).parent_path());
}

absl::StatusOr<int64_t> PredictionsFile::Save(Cluster& cluster, const v1::Job& job) {
  if (path == kStandardInput) {
    File out(dup(STDOUT_FILENO), "standard output");
    return WriteAll(*this, cluster, job, out);
  }
  if (fs::path(path).has_parent_path())
    MUSTER_RETURN_IF_ERROR(MakeFolder(fs::path(path).parent_path()));
  MUSTER_ASSIGN_OR_RETURN(DraftFile draft, DraftFile::Open(path));
  MUSTER_ASSIGN_OR_RETURN(const int64_t rows, WriteAll(*this, cluster, job, draft.file()));
  MUSTER_RETURN_IF_ERROR(draft.Commit(Durability::kSynced));
  return rows;
}

}  // namespace muster
