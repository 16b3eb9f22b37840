#include "core/wire/checkpoint.h"

#include <bit>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/wording.h"
#include "core/wire/digest.h"

namespace muster {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "muster checkpoint ";
// Version 2 adds fields to the plan, which a reader of version 1 would ignore.
constexpr int kCheckpointVersion = 2;
constexpr size_t kDigestBytes = 64;

absl::Status Damaged() { return absl::DataLossError("it is damaged, or not a checkpoint"); }

}  // namespace

std::string EncodeCheckpoint(const v1::CheckpointHeader& header, size_t size,
                             absl::FunctionRef<void(std::string&)> append) {
  const std::string head = header.SerializeAsString();
  const uint64_t head_size = head.size();
  std::string bytes = absl::StrCat(kMagic, kCheckpointVersion, "\n");
  bytes.reserve(bytes.size() + sizeof head_size + head_size + size + kDigestBytes);
  append(bytes.append(reinterpret_cast<const char*>(&head_size), sizeof head_size).append(head));
  bytes += Digest(bytes);
  return bytes;
}

bool IsCheckpoint(std::string_view bytes) { return bytes.starts_with(kMagic); }

absl::StatusOr<DecodedCheckpoint> DecodeCheckpoint(std::string_view bytes) {
  // Every version ends in the digest, so that damage is never taken for a newer format.
  if (bytes.size() < kDigestBytes) return Damaged();
  std::string_view rest = bytes.substr(0, bytes.size() - kDigestBytes);
  int version = 0;
  if (!bytes.ends_with(Digest(rest)) || !absl::ConsumePrefix(&rest, kMagic) ||
      !absl::SimpleAtoi(rest.substr(0, rest.find('\n')), &version)) {
    return Damaged();
  }
  if (version > kCheckpointVersion) {
    return Invalid(NewerFormat(absl::StrCat(version), kCheckpointVersion));
  }
  rest.remove_prefix(rest.find('\n') + 1);
  uint64_t size = 0;
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
  DecodedCheckpoint decoded;
  if (size > rest.size() || !decoded.header.ParseFromString(rest.substr(0, size))) return Damaged();
  decoded.safetensors = rest.substr(size);
  return decoded;
}

}  // namespace muster
