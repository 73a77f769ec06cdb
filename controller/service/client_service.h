#pragma once

#include <memory>

#include "controller/schedule/event_loop.h"
#include "controller/schedule/scheduler.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {

// Changes go through the loop. Results are read on a connection of the request's own, so that a
// large one holds up no run.
std::unique_ptr<grpc::Service> make_client_service(EventLoop& loop, Scheduler& scheduler,
                                                   fs::path store);

}  // namespace fabricbench
