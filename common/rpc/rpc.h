#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>

#include "common/endpoint.h"
#include "common/error.h"

namespace fabricbench {

// Both throw bad_input for a malformed address, unreadable credentials, or TCP with neither
// credentials nor `insecure`.
std::shared_ptr<grpc::Channel> open_channel(const Endpoint& endpoint);
// `bound_port` is set when the server starts. The builder must outlast the server, since it keeps
// the credentials up to date.
void listen_on(grpc::ServerBuilder& builder, const Endpoint& endpoint, int* bound_port);

// The two directions of the RPC boundary.
grpc::Status to_status(const Error& error);
Error to_error(const grpc::Status& status, const Endpoint& endpoint);

}  // namespace fabricbench
