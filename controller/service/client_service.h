#pragma once

#include <memory>

#include "controller/service/serving.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {

// Changes go through the loop. Results are read on a connection of the request's own, so that a
// large one holds up no run.
std::unique_ptr<grpc::Service> make_client_service(const Serving& serving);

}  // namespace fabricbench
