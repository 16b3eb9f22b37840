#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

struct zip;

namespace muster {

// A zip archive of XML documents, as a workbook is. Names come without their namespace's prefix.
class XmlArchive {
 public:
  class Attributes {
   public:
    explicit Attributes(const char** pairs) : pairs_(pairs) {}
    // Empty if there is none such.
    std::string_view operator[](std::string_view name) const;

   private:
    const char** pairs_;
  };

  // A failure of either ends the parse.
  struct Visitor {
    std::function<absl::Status(std::string_view element, Attributes)> open;
    // `text` is what has come since the last tag.
    std::function<absl::Status(std::string_view element, std::string_view text)> close;
  };

  static absl::StatusOr<XmlArchive> Open(const std::string& path);

  bool Has(const std::string& document) const;
  absl::Status Parse(const std::string& document, const Visitor& visitor) const;

 private:
  std::shared_ptr<zip> zip_;
};

}  // namespace muster
