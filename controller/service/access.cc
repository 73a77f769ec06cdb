#include "controller/service/access.h"

#include <absl/strings/str_replace.h>
#include <grpc/grpc_security_constants.h>
#include <spdlog/spdlog.h>

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

[[noreturn]] void deny(const grpc::ServerContextBase& context, const Identity& identity,
                       const std::string& problem) {
  const std::string message =
      fmt::format("the certificate of '{}' {}", printable(identity.name), problem);
  spdlog::warn("refused {}: {}", address_of(context), message);
  throw Error(ErrorKind::forbidden, message);
}

std::string lack_of(Role role) {
  return fmt::format("lacks the role {0}, which is the organization fabricbench:{0} in its subject",
                     role_name(role));
}

}  // namespace

std::string address_of(const grpc::ServerContextBase& context) {
  // gRPC says "ipv4:10.0.0.1:4000" or "ipv6:%5B::1%5D:4000".
  const std::string uri = context.peer();
  return uri.starts_with("ip")
             ? absl::StrReplaceAll(uri.substr(uri.find(':') + 1),
                                   {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}})
             : "";
}

Identity Access::identify(const grpc::ServerContextBase& context) const {
  if (listen_.is_unix_socket() || listen_.insecure) {
    // Only the controller's own user can open its socket.
    return {.name = listen_.is_unix_socket() ? user_name() : "anonymous",
            .roles = {Role::agent, Role::operate}};
  }
  const auto authentication = context.auth_context();
  const auto certificates =
      authentication ? authentication->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME)
                     : std::vector<grpc::string_ref>{};
  return certificates.size() == 1 ? identity_in({certificates[0].data(), certificates[0].size()})
                                  : Identity{};
}

Caller Access::require(const grpc::ServerContextBase& context, Role role) const {
  const Identity identity = identify(context);
  if (!identity.roles.contains(role) &&
      (role != Role::view || !identity.roles.contains(Role::operate))) {
    deny(context, identity, lack_of(role));
  }
  return {.name = identity.name, .address = address_of(context)};
}

void Access::require_agent(const grpc::ServerContextBase& context, const std::string& node) const {
  const Identity identity = identify(context);
  const bool is_bound = identity.roles.contains(Role::node);
  if (is_bound && identity.name != node) {
    deny(context, identity,
         fmt::format("is for the node of that name, and not for '{}'",
                     printable(node.substr(0, 253))));
  }
  if (!is_bound && !identity.roles.contains(Role::agent)) {
    deny(context, identity, lack_of(Role::agent));
  }
}

}  // namespace fabricbench
