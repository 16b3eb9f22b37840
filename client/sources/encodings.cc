#include "client/sources/encodings.h"

#include <algorithm>
#include <span>

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/sources/cells.h"

namespace muster {
namespace {

// A detector knows prose, so it gets each cell that is not ASCII once, and none of the numbers.
std::string WordsOf(std::string_view text) {
  constexpr size_t kEnough = 8000;
  std::string words;
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string_view cell : absl::StrSplit(text, absl::ByAnyChar(",;\t\r\n\""))) {
    if (words.size() > kEnough) break;
    if (!IsAscii(cell) && seen.insert(cell).second)
      absl::StrAppend(&words, cell.substr(0, kEnough), " ");
  }
  return words;
}

// In the Latin alphabet, letters beyond ASCII seldom come two in a row.
bool IsLatin(std::string_view words) {
  int64_t high = 0;
  int64_t paired = 0;
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    high += absl::ascii_isascii(words[at]) ? 0 : 1;
    paired += absl::ascii_isascii(words[at]) || absl::ascii_isascii(words[at + 1]) ? 0 : 1;
  }
  return 3 * paired <= high;
}

}  // namespace

std::string DetectEncoding(std::string_view text) {
  constexpr const char* kWestern = "WINDOWS-1252";
  constexpr int kSureOfLatin = 30;
  constexpr int kSure = 60;
  const std::string words = WordsOf(text);
  const bool latin = IsLatin(words);
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&error));
  ucsdet_setText(detector.getAlias(), words.data(), static_cast<int32_t>(words.size()), &error);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &error);
  for (const UCharsetMatch* match : std::span(matches, U_SUCCESS(error) != 0 ? count : 0)) {
    std::string name = absl::AsciiStrToUpper(ucsdet_getName(match, &error));
    if (name.starts_with("UTF") || name.starts_with("IBM")) continue;
    if (name == "ISO-8859-1") name = kWestern;
    const bool of_latin = name == kWestern || name == "ISO-8859-2" || name == "WINDOWS-1250" ||
                          name == "ISO-8859-9" || name == "WINDOWS-1254";
    const int confidence = ucsdet_getConfidence(match, &error);
    // A few accented words look much the same in any of them, and are mostly Western.
    if (of_latin ? latin && words.size() > 200 && confidence >= kSureOfLatin
                 : !latin || confidence >= kSure) {
      return name;
    }
  }
  return kWestern;
}

absl::StatusOr<std::shared_ptr<Decoder>> Decoder::Open(const std::string& encoding) {
  UErrorCode error = U_ZERO_ERROR;
  Converter from(ucnv_open(encoding.c_str(), &error), ucnv_close);
  Converter to(ucnv_open("UTF-8", &error), ucnv_close);
  ucnv_setToUCallBack(from.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &error);
  if (U_FAILURE(error) != 0) {
    return Invalid("there is no encoding \"", encoding,
                   "\"; use a name such as UTF-8, LATIN1 or CP1251");
  }
  return std::shared_ptr<Decoder>(new Decoder(encoding, std::move(from), std::move(to)));
}

absl::Status Decoder::Append(std::string_view bytes, bool more, std::string& out) {
  const size_t before = out.size();
  out.resize(before + 4 * (bytes.size() + pivot_.size()));
  char* to = out.data() + before;
  const char* from = bytes.empty() ? "" : bytes.data();
  UErrorCode error = U_ZERO_ERROR;
  ucnv_convertEx(to_.get(), from_.get(), &to, out.data() + out.size(), &from, from + bytes.size(),
                 pivot_.data(), &pivot_begin_, &pivot_end_, pivot_.data() + pivot_.size(),
                 /*reset=*/0, /*flush=*/more ? 0 : 1, &error);
  out.resize(to - out.data());
  if (U_SUCCESS(error) != 0) return absl::OkStatus();
  return Invalid(error == U_TRUNCATED_CHAR_FOUND ? "it ends in the middle of a character of "
                                                 : "it has bytes that are not ",
                 name_, ". If it is in another encoding, set encoding.");
}

}  // namespace muster
