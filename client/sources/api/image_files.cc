#include "client/sources/api/image_files.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "core/base/status.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

// `above` has the real paths of the folders that lead here, so that a link back up is not followed.
absl::Status ListFolder(const fs::path& folder, std::vector<fs::path> above, ImageFiles& found) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (std::ranges::count(above, real) > 0) return absl::OkStatus();
  above.push_back(real);
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini")
      continue;
    if (std::error_code ignored; entry->is_directory(ignored)) {
      MUSTER_RETURN_IF_ERROR(ListFolder(entry->path(), above, found));
    } else {
      (IsNamedLikeAnImage(entry->path()) ? found.images : found.others).push_back(entry->path());
    }
  }
  return error ? Invalid(folder.string(), ": ", error.message()) : absl::OkStatus();
}

}  // namespace

bool IsNamedLikeAnImage(const std::string& path) {
  const std::string suffix = absl::AsciiStrToLower(fs::path(path).extension().native());
  return suffix == ".jpg" || suffix == ".jpeg" || suffix == ".jfif" || suffix == ".png" ||
         suffix == ".webp";
}

absl::StatusOr<ImageFiles> FindImages(const std::string& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored))
    return Invalid("there is no folder ", folder);
  ImageFiles found;
  MUSTER_RETURN_IF_ERROR(ListFolder(folder, {}, found));
  if (found.images.empty())
    return Invalid(folder, " holds no file named .jpg, .jpeg, .png or .webp");
  std::ranges::sort(found.images);
  std::ranges::sort(found.others);
  return found;
}

}  // namespace muster
