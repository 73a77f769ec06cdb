#include "common/rpc.h"

#include <grpc/support/log.h>

#include "common/files.h"
#include "common/grpc_log.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr int kMaxMessageBytes = 256 * kMiB;
constexpr int kKeepaliveMs = 20'000;

struct Pem {
  std::string authority;
  std::string certificate;
  std::string key;
};

// Nothing where the endpoint is to be plain text.
std::optional<Pem> read_credentials(const Endpoint& endpoint) {
  if (endpoint.is_unix_socket()) {
    return std::nullopt;
  }
  const size_t colon = endpoint.address.rfind(':');
  if (colon == std::string::npos || colon == 0 ||
      to_count(endpoint.address.substr(colon + 1)).value_or(65536) > 65535) {
    fail(ErrorKind::bad_input, "'{}' is not an address: write HOST:PORT",
         printable(endpoint.address));
  }
  if (endpoint.credentials_directory.empty() != endpoint.insecure) {
    fail(ErrorKind::bad_input,
         "{} is a TCP address: give either --credentials DIR, or --insecure for plain text",
         endpoint.address);
  }
  if (endpoint.insecure) {
    return std::nullopt;
  }
  const auto read_pem = [&](const char* name) {
    const fs::path path = fs::path(endpoint.credentials_directory) / name;
    std::string text = read_file(path, kMiB);
    if (text.find("-----BEGIN ") == std::string::npos) {
      fail(ErrorKind::bad_input, "{} is not a PEM file", path.string());
    }
    return text;
  };
  return Pem{.authority = read_pem("ca.crt"),
             .certificate = read_pem("tls.crt"),
             .key = read_pem("tls.key")};
}

}  // namespace

std::shared_ptr<grpc::Channel> open_channel(const Endpoint& endpoint) {
  const auto pem = read_credentials(endpoint);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A new channel must not inherit the back-off of an earlier one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(endpoint.address,
                                   pem ? grpc::SslCredentials({.pem_root_certs = pem->authority,
                                                               .pem_private_key = pem->key,
                                                               .pem_cert_chain = pem->certificate})
                                       : grpc::InsecureChannelCredentials(),
                                   arguments);
}

void listen_on(grpc::ServerBuilder& builder, const Endpoint& endpoint, int* bound_port) {
  auto credentials = grpc::InsecureServerCredentials();
  if (const auto pem = read_credentials(endpoint)) {
    grpc::SslServerCredentialsOptions options(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = pem->authority;
    options.pem_key_cert_pairs.push_back({.private_key = pem->key, .cert_chain = pem->certificate});
    credentials = grpc::SslServerCredentials(options);
  }
  builder.AddListeningPort(endpoint.address, credentials, bound_port);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // On by default, which would let a second controller take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMs / 4);
}

grpc::Status to_status(const Error& error) {
  // The message travels in a header, and gRPC drops a reply whose headers pass 8 KiB.
  const std::string message = printable(std::string(error.what()).substr(0, 2000));
  switch (error.kind()) {
    case ErrorKind::bad_input:
      return {grpc::StatusCode::INVALID_ARGUMENT, message};
    case ErrorKind::not_found:
      return {grpc::StatusCode::NOT_FOUND, message};
    case ErrorKind::unavailable:
      return {grpc::StatusCode::FAILED_PRECONDITION, message};
    default:
      return {grpc::StatusCode::INTERNAL, message};
  }
}

Error to_error(const grpc::Status& status, const Endpoint& endpoint) {
  switch (status.error_code()) {
    case grpc::StatusCode::INVALID_ARGUMENT:
      return {ErrorKind::bad_input, status.error_message()};
    case grpc::StatusCode::NOT_FOUND:
      return {ErrorKind::not_found, status.error_message()};
    case grpc::StatusCode::FAILED_PRECONDITION:
      return {ErrorKind::unavailable, status.error_message()};
    case grpc::StatusCode::INTERNAL:
      return {ErrorKind::failed, status.error_message()};
    default:
      return {ErrorKind::unavailable, fmt::format("cannot reach the controller at {}: {}",
                                                  endpoint.address, status.error_message())};
  }
}

void silence_grpc_log() {
  if (!environment_variable("GRPC_VERBOSITY")) {
    gpr_set_log_function([](gpr_log_func_args*) {});
  }
}

}  // namespace fabricbench
