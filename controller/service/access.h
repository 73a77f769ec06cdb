// Who may do what. docs/security.md gives the rules.
#pragma once

#include <grpcpp/server_context.h>

#include "common/endpoint.h"
#include "common/tls/certificates.h"
#include "controller/store/store.h"

namespace fabricbench {

class Access {
 public:
  explicit Access(Endpoint listen) : listen_(std::move(listen)) {}

  // Throws forbidden unless the peer has that role. An operator is a viewer too.
  Caller require(const grpc::ServerContextBase& context, Role role) const;
  // Throws forbidden unless the peer may speak for that node.
  void require_agent(const grpc::ServerContextBase& context, const std::string& node) const;

 private:
  Identity identify(const grpc::ServerContextBase& context) const;

  Endpoint listen_;
};

// "ADDRESS:PORT", without brackets; empty for a Unix socket.
std::string address_of(const grpc::ServerContextBase& context);

}  // namespace fabricbench
