#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

// The files under a folder, by whether their names are those of JPEG, PNG or WebP images.
struct ImageFiles {
  std::vector<std::string> images;  // Sorted by their bytes, as the others are.
  std::vector<std::string> others;
};

bool IsNamedLikeAnImage(const std::string& path);

// Lists a folder at any depth, through links. It passes over hidden files and folders, and what
// macOS and Windows leave beside pictures. It fails if there is no image.
absl::StatusOr<ImageFiles> FindImages(const std::string& folder);

}  // namespace muster
