#include <array>
#include <charconv>

#include "client/predict/row_writer.h"
#include "client/results/csv_cell.h"
#include "client/terminal/terminal.h"

namespace muster {
namespace {

// The RowWriter for CSV.
class CsvWriter : public RowWriter {
 public:
  CsvWriter(File& file, bool list) : file_(file), list_(list) {}

  absl::Status Write(std::span<const std::string> texts, std::span<const double> numbers) override {
    constexpr size_t kBufferBytes = size_t{1} << 18;
    for (const std::string& text : texts) AppendText(text);
    const bool list = list_ && !numbers.empty();
    if (list) buffer_ += "\"[";
    for (const double number : numbers) {
      std::array<char, 32> text{};
      char* const end = text.data() + text.size();
      buffer_.append(text.data(),
                     list ? std::to_chars(text.data(), end, static_cast<float>(number)).ptr
                          : std::to_chars(text.data(), end, number).ptr) += ',';
    }
    if (list) buffer_.insert(buffer_.size() - 1, "]\"");
    buffer_.back() = '\n';
    return buffer_.size() < kBufferBytes ? absl::OkStatus()
                                         : file_.Write(std::exchange(buffer_, ""));
  }

  absl::Status Finish() override {
    if (formulas_ > 0) {
      Tell(absl::StrCat("put a ' before ", Count(formulas_, "text"),
                        " that a spreadsheet would run as a formula; Parquet output keeps such "
                        "texts as they are"));
    }
    return file_.Write(buffer_);
  }

 private:
  void AppendText(const std::string& text) {
    formulas_ += AppendCsvText(text, buffer_) ? 1 : 0;
    buffer_ += ',';
  }

  File& file_;
  bool list_;
  std::string buffer_;
  int64_t formulas_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowWriter>> RowWriter::Csv(File& file, const Layout& layout) {
  auto writer = std::make_unique<CsvWriter>(file, layout.list);
  MUSTER_RETURN_IF_ERROR(writer->Write(layout.names, {}));
  return writer;
}

}  // namespace muster
