#include "core/rpc/blob_client.h"

#include "core/rpc/rpc.h"
#include "core/wire/digest.h"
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
  request.set_bytes(std::ssize(bytes));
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

absl::Status ReadBlob(const std::shared_ptr<grpc::Channel>& channel, const std::string& digest,
                      const TakeChunk& take, const std::stop_token& stop) {
  v1::BlobService::Stub stub(channel);
  CallContext context(kTimeout, stop);
  v1::GetBlobRequest request;
  request.set_digest(digest);
  const auto reader = stub.GetBlob(&context, request);
  Digester digester;
  absl::Status taken;
  for (v1::GetBlobResponse response; taken.ok() && reader->Read(&response);) {
    digester.Add(response.chunk());
    taken = take(response.chunk());
  }
  if (!taken.ok()) context.TryCancel();
  taken.Update(FromRpc(reader->Finish()));
  if (!taken.ok() || digester.Finish() == digest) return taken;
  return absl::DataLossError(absl::StrCat("blob ", digest, " arrived damaged"));
}

absl::StatusOr<std::string> GetBlob(const std::shared_ptr<grpc::Channel>& channel,
                                    const std::string& digest, const std::stop_token& stop) {
  std::string bytes;
  const auto take = [&bytes](std::string_view chunk) {
    bytes += chunk;
    return absl::OkStatus();
  };
  MUSTER_RETURN_IF_ERROR(ReadBlob(channel, digest, take, stop));
  return bytes;
}

}  // namespace muster
