#include "core/wire/blob_client.h"

#include "core/wire/digest.h"
#include "core/wire/rpc.h"
#include "muster/v1/blob_service.grpc.pb.h"

namespace muster {
namespace {

constexpr absl::Duration kTimeout = absl::Minutes(30);

}  // namespace

absl::StatusOr<std::string> PutBlob(const std::shared_ptr<grpc::Channel>& channel,
                                    std::string_view bytes, const std::stop_token& stop) {
  std::string digest = Digest(bytes);
  v1::BlobService::Stub stub(channel);
  CallContext context(kTimeout, stop);
  v1::PutBlobResponse response;
  const auto writer = stub.PutBlob(&context, &response);
  v1::PutBlobRequest request;
  request.set_digest(digest);
  do {
    request.set_chunk(bytes.substr(0, kChunkBytes));
    bytes.remove_prefix(request.chunk().size());
    if (!writer->Write(request)) break;  // Finish says why.
    request.clear_digest();
  } while (!bytes.empty());
  writer->WritesDone();
  MUSTER_RETURN_IF_ERROR(FromRpc(writer->Finish()));
  return digest;
}

absl::StatusOr<std::string> GetBlob(const std::shared_ptr<grpc::Channel>& channel,
                                    const std::string& digest, const std::stop_token& stop) {
  v1::BlobService::Stub stub(channel);
  CallContext context(kTimeout, stop);
  v1::GetBlobRequest request;
  request.set_digest(digest);
  const auto reader = stub.GetBlob(&context, request);
  std::string bytes;
  for (v1::GetBlobResponse response; reader->Read(&response);) bytes += response.chunk();
  MUSTER_RETURN_IF_ERROR(FromRpc(reader->Finish()));
  if (Digest(bytes) != digest) {
    return absl::DataLossError(absl::StrCat("blob ", digest, " arrived damaged"));
  }
  return bytes;
}

}  // namespace muster
