#include "core/rpc/rpc.h"

#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/client_interceptor.h"

namespace muster {
namespace {

namespace hooks = grpc::experimental;

using Headers = std::multimap<std::string, std::string>;

// Adds headers to every call on a channel. gRPC's call credentials would need TLS.
class HeaderInterceptorFactory : public hooks::ClientInterceptorFactoryInterface {
 public:
  explicit HeaderInterceptorFactory(Headers headers) : headers_(std::move(headers)) {}

  hooks::Interceptor* CreateClientInterceptor(hooks::ClientRpcInfo* /*call*/) override {
    return new HeaderInterceptor(headers_);
  }

 private:
  class HeaderInterceptor : public hooks::Interceptor {
   public:
    explicit HeaderInterceptor(const Headers& headers) : headers_(headers) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(
              hooks::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
        batch->GetSendInitialMetadata()->insert(headers_.begin(), headers_.end());
      }
      batch->Proceed();
    }

   private:
    const Headers& headers_;
  };

  Headers headers_;
};

}  // namespace

grpc::Status ToRpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status FromRpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::shared_ptr<grpc::Channel> Connect(const Endpoint& endpoint, std::string_view role) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A coordinator in a container may come back at another address.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // This bounds an attempt to connect. A worker must give up on an old address before it is
  // dropped.
  if (role == "worker") arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);
  // Errors travel as metadata, and may quote a user's long column name.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);

  const Access& access = endpoint.access;
  if (!access.tls_name.empty()) arguments.SetSslTargetNameOverride(access.tls_name);
  Headers headers = {{std::string(kCallerHeader), absl::StrCat(role, "/", MUSTER_VERSION)}};
  if (!access.token.empty())
    headers.emplace(kTokenHeader, absl::StrCat(kTokenScheme, access.token));
  std::vector<std::unique_ptr<hooks::ClientInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<HeaderInterceptorFactory>(std::move(headers)));
  return hooks::CreateCustomChannelWithInterceptors(
      endpoint.address,
      access.tls_ca.empty()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({access.tls_ca, access.tls_key, access.tls_cert}),
      arguments, std::move(factories));
}

CallContext::CallContext(absl::Duration timeout, const std::stop_token& stop)
    : cancel_(stop, [this] { TryCancel(); }) {
  if (timeout != absl::InfiniteDuration()) set_deadline(absl::ToChronoTime(absl::Now() + timeout));
}

}  // namespace muster
