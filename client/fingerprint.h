#pragma once

#include <string>

#include "client/sources/source.h"

namespace muster {

// A digest of all that decides a source's dataset and notices: its files' paths and contents, its
// options, the hints, and this version of Muster.
struct Fingerprint {
  std::string
      digest;  // Empty for a pipe or a database, which cannot be compared without being read.
  std::string stamps;  // Of the files, from before they were hashed.

  // `report` gets the share that has been hashed, from time to time.
  static absl::StatusOr<Fingerprint> Of(const Source& source, const ColumnHints& hints,
                                        absl::FunctionRef<void(double)> report);
};

// The files' sizes and times of change. Empty unless the source is just regular files.
std::string FileStamps(const SourceSpec& spec);

}  // namespace muster
