#pragma once

#include <memory>

#include "controller/schedule/event_loop.h"
#include "controller/schedule/scheduler.h"
#include "proto/services.grpc.pb.h"

namespace fabricbench {

// Turns agents' streams into events on the loop. It uses the callback API, so an agent costs no
// thread.
std::unique_ptr<grpc::Service> make_agent_service(EventLoop& loop, Scheduler& scheduler);

}  // namespace fabricbench
