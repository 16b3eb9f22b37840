#include "client/sources/streams/encodings.h"

#include <uchardet.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include <unicode/ucnv.h>

#include "absl/strings/str_split.h"
#include "client/sources/api/cells.h"

namespace muster {
namespace {

// The sample for the detector. It knows only prose, so it gets the cells that are not ASCII, and
// none of the numbers.
struct Words {
  std::string text;
  std::set<std::string_view> distinct;

  explicit Words(std::string_view table) {
    constexpr size_t kEnough = 16'000;
    for (const std::string_view cell : absl::StrSplit(table, absl::ByAnyChar(",;\t\r\n\""))) {
      if (text.size() > kEnough) break;
      if (IsAscii(cell)) continue;
      absl::StrAppend(&text, cell.substr(0, kEnough), " ");
      distinct.insert(cell);
    }
  }
};

struct Guess {
  const char* encoding;
  size_t least_words = 0;  // A few accented words look alike in all Latin encodings.
};

}  // namespace

std::string DetectEncoding(std::string_view text) {
  // The keys are uchardet's names. Programs write the Windows code pages, which extend the
  // standards, so some names map to those.
  static const std::map<std::string_view, Guess> kGuesses = {
      {"BIG5", {"BIG5"}},
      {"EUC-JP", {"EUC-JP"}},
      {"GB18030", {"GB18030"}},
      {"IBM866", {"IBM866"}},
      {"ISO-8859-11", {"WINDOWS-874"}},
      {"ISO-8859-2", {"ISO-8859-2", 20}},
      {"ISO-8859-5", {"ISO-8859-5"}},
      {"ISO-8859-7", {"ISO-8859-7"}},
      {"ISO-8859-9", {"WINDOWS-1254", 20}},
      {"KOI8-R", {"KOI8-R"}},
      {"MAC-CYRILLIC", {"WINDOWS-1251"}},  // Their small letters are nearly the same.
      {"SHIFT_JIS", {"SHIFT_JIS"}},
      {"TIS-620", {"WINDOWS-874"}},
      {"UHC", {"WINDOWS-949"}},
      {"WINDOWS-1250", {"WINDOWS-1250", 20}},
      {"WINDOWS-1251", {"WINDOWS-1251"}},
      {"WINDOWS-1253", {"WINDOWS-1253"}},
      {"WINDOWS-1255", {"WINDOWS-1255"}},
      {"WINDOWS-1256", {"WINDOWS-1256"}}};
  const Words words(text);
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), words.text.data(), words.text.size());
  uchardet_data_end(detector.get());
  const auto guess = kGuesses.find(uchardet_get_charset(detector.get()));
  return guess != kGuesses.end() && words.distinct.size() >= guess->second.least_words
             ? guess->second.encoding
             : "WINDOWS-1252";
}

bool IsUtf8ByAccident(std::string_view text, const std::string& encoding) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(encoding.c_str(), &error));
  return U_SUCCESS(error) != 0 && ucnv_getMaxCharSize(converter.getAlias()) > 1 &&
         std::ranges::none_of(text, [](unsigned char byte) { return byte >= 0xE0; });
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
