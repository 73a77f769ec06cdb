// What NCCL says, in a log written with NCCL_DEBUG=INFO, of the network that it chose. It has no
// API that tells this.
#pragma once

#include <istream>

#include "kernels/harness/device.h"

namespace fabricbench {

// Each of these conditions is absent unless the log gives it:
//   network       IB, Socket, or a plugin's name for itself
//   plugin        the network plugin that was loaded, with its version
//   interface     the devices that the network may use, separated by commas
//   gpudirect     "yes" if every RDMA connection has it, and "no" if any one lacks it
//   last_warning  the text of the last WARN line
Conditions read_nccl_log(std::istream& log);

}  // namespace fabricbench
