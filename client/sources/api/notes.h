#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/base/wording.h"

namespace muster {

// The warnings of one source: what its reading has left out or assumed, so that none of it happens
// in silence. The Source owns it, and its tables and readers borrow it. One thread at a time may
// call it.
class Notes {
 public:
  // A message that is built only if it is shown, since finding a row's line is slow.
  using Message = absl::FunctionRef<std::string()>;

  explicit Notes(bool skip_bad_rows) : skip_bad_rows_(skip_bad_rows) {}

  // Adds a note. Only the first on each `topic` is kept, and the later ones are counted.
  void Add(const std::string& topic, Message message) {
    if (const auto [found, added] = places_.try_emplace(topic, notes_.size()); added) {
      notes_.push_back({message()});
    } else {
      ++notes_[found->second].more;
    }
  }

  // Reports a bad row. It fails unless bad rows are to be skipped, and then the caller skips the
  // row.
  absl::Status BadRow(Message problem, std::string_view advice = "") {
    if (!skip_bad_rows_) {
      return Invalid(problem(), ". Fix the row, or set on_bad_row: skip.", advice);
    }
    if (bad_rows_++ == 0) first_bad_row_ = problem();
    return absl::OkStatus();
  }

  int64_t bad_rows() const { return bad_rows_; }

  // The encoding that had to be guessed, if any.
  void NoteEncoding(std::string name) { encoding_ = std::move(name); }
  const std::string& encoding() const { return encoding_; }

  std::vector<std::string> All() const {
    std::vector<std::string> all;
    all.reserve(notes_.size() + 1);
    for (const Note& note : notes_) {
      all.push_back(note.message +
                    (note.more > 0 ? absl::StrCat(" (and ", note.more, " more like it)") : ""));
    }
    if (bad_rows_ > 0) {
      all.push_back(
          absl::StrCat("skipped ", Count(bad_rows_, "bad row"), ", such as ", first_bad_row_));
    }
    return all;
  }

 private:
  struct Note {
    std::string message;
    int64_t more = 0;
  };

  bool skip_bad_rows_;
  std::vector<Note> notes_;
  absl::flat_hash_map<std::string, size_t> places_;  // Each topic's index in `notes_`.
  std::string encoding_;
  int64_t bad_rows_ = 0;
  std::string first_bad_row_;
};

}  // namespace muster
