#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "common/files.h"

namespace fabricbench {

// Mutual TLS from the ca.crt, tls.crt and tls.key of a folder. For as long as the result is held,
// new connections get renewed files within 2 s. Files that cannot be used are named in the log, and
// the last good ones go on serving. Throws bad_input if there are no good ones to start with.
std::shared_ptr<grpc::ServerCredentials> renewing_credentials(const fs::path& directory);

}  // namespace fabricbench
