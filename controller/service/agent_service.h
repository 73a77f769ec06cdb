#pragma once

#include <memory>

#include "controller/service/serving.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {

// Turns agents' streams into events on the loop. It uses the callback API, so an agent costs no
// thread.
std::unique_ptr<grpc::Service> make_agent_service(const Serving& serving);

}  // namespace fabricbench
