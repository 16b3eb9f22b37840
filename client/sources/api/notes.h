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

// What the reading of one source has left out or assumed, so that none of it happens in silence.
class Notes {
 public:
  // Finding a row's line is slow, so only messages that are shown get written.
  using Message = absl::FunctionRef<std::string()>;

  explicit Notes(bool skip_bad_rows) : skip_bad_rows_(skip_bad_rows) {}

  // Of the notes on one topic, the first is kept and the rest are counted.
  void Add(const std::string& topic, Message message) {
    if (const auto [found, added] = places_.try_emplace(topic, notes_.size()); added) {
      notes_.push_back({message()});
    } else {
      ++notes_[found->second].more;
    }
  }

  // Fails, unless bad rows are to be skipped. The caller then skips this one.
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
  absl::flat_hash_map<std::string, size_t> places_;  // Of each topic's note.
  std::string encoding_;
  int64_t bad_rows_ = 0;
  std::string first_bad_row_;
};

}  // namespace muster
