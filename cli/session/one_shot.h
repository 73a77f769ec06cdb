// A controller, its agents and one run, all within one batch job.
#pragma once

#include "agent/config/options.h"
#include "cli/session/session.h"
#include "controller/service/controller.h"

namespace fabricbench {

struct OneShot {
  // Its `controller` is the first node's address, and the directory that `fabricbench certs` made.
  AgentOptions agent;
  // All but `listen`. Without a `store`, results go with the job.
  ControllerOptions controller;
  pb::SubmitRequest request;
  // The first node has 0.
  unsigned index = 0;
  // The nodes' names where they are known, and otherwise only how many there are.
  std::vector<std::string> nodes;
  unsigned count = 0;
  double wait_s = 0;
};

// Returns the run on the first node. Any other serves it, and returns nothing when it is over.
std::optional<pb::Run> take_part_in(OneShot job);

}  // namespace fabricbench
