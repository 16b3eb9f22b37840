#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "core/base/status.h"

namespace grpc {
class Channel;
}

// Uploads and downloads of blobs: the calling side of BlobService. A call ends early when `stop` is
// requested.
namespace muster {

using TakeChunk = std::function<absl::Status(std::string_view)>;

// Uploads `bytes`, and returns their digest.
absl::StatusOr<std::string> PutBlob(const std::shared_ptr<grpc::Channel>& channel,
                                    std::string_view bytes, const std::stop_token& stop = {});

// Gives `take` the blob's chunks in order. They match `digest` only if this succeeds.
absl::Status ReadBlob(const std::shared_ptr<grpc::Channel>& channel, const std::string& digest,
                      const TakeChunk& take, const std::stop_token& stop = {});

// Downloads a whole blob, and checks it against `digest`.
absl::StatusOr<std::string> GetBlob(const std::shared_ptr<grpc::Channel>& channel,
                                    const std::string& digest, const std::stop_token& stop = {});

}  // namespace muster
