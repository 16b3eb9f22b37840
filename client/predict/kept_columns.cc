#include "client/predict/kept_columns.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/strip.h"

namespace muster {
namespace {

absl::Status SpoolError() { return absl::ErrnoToStatus(errno, "--keep: the temporary file"); }

template <typename Number>
bool Parses(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

// Whether `text` is how a program would write `number`, and so is no code such as 007 or 1.10.
bool IsCanonicalText(double number, std::string_view text) {
  absl::ConsumeSuffix(&text, ".0");
  std::array<char, 400> plain{};
  const auto format = text.find('e') == std::string_view::npos ? std::chars_format::fixed
                                                               : std::chars_format::scientific;
  const char* end = std::to_chars(plain.data(), plain.data() + plain.size(), number, format).ptr;
  return text == std::string_view(plain.data(), end);
}

}  // namespace

void TextType::Observe(std::string_view text) {
  if (text.empty() || !numbers) return;
  int64_t integer = 0;
  double number = 0;
  integers &= Parses(text, integer) && absl::StrCat(integer) == text;
  exact &= Parses(text, number) && std::isfinite(number) && IsCanonicalText(number, text);
  numbers = integers || exact;
}

absl::Status KeptColumns::Append(const Chunk& chunk) {
  if (file_ == nullptr) {
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "muster-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) return SpoolError();
    unlink(path.c_str());
    file_.reset(fdopen(descriptor, "w+"));
    if (file_ == nullptr) return SpoolError();
  }
  std::string bytes;
  for (int64_t row = 0; row < chunk.rows; ++row) {
    for (size_t c = 0; c < names_.size(); ++c) {
      const std::string_view cell = chunk.kept[c][row];
      if (!IsUtf8(cell))
        return Invalid("--keep: column \"", names_[c],
                       "\" is not UTF-8; set the source's encoding");
      types_[c].Observe(cell);
      const auto size = static_cast<uint32_t>(cell.size());
      bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(cell);
    }
  }
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size();
  return written && std::fflush(file_.get()) == 0 ? absl::OkStatus() : SpoolError();
}

absl::Status KeptColumns::ReadRow(std::vector<std::string>& cells) {
  cells.resize(names_.size());
  for (std::string& cell : cells) {
    if (!std::exchange(reading_, true) && std::fseek(file_.get(), 0, SEEK_SET) != 0)
      return SpoolError();
    uint32_t size = 0;
    if (std::fread(&size, sizeof size, 1, file_.get()) != 1) {
      return absl::DataLossError(
          "--keep: the source changed while it was read; run the command again");
    }
    cell.resize(size);
    if (std::fread(cell.data(), 1, size, file_.get()) != size) return SpoolError();
  }
  return absl::OkStatus();
}

}  // namespace muster
