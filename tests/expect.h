#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"

namespace muster {

// These two fail the test, by throwing, unless the call succeeded.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// EXPECT_TRUE(FailsWith(call, "part of the message")).
inline testing::AssertionResult FailsWith(const absl::Status& status, std::string_view text) {
  if (status.message().find(text) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "expected an error with \"" << text << "\", but got " << status;
}

template <typename T>
testing::AssertionResult FailsWith(const absl::StatusOr<T>& result, std::string_view text) {
  return FailsWith(result.status(), text);
}

// An empty folder that goes with its owner.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "muster-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }

  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace muster
