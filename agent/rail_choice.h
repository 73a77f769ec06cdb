// Tells a node's rails from its other RDMA ports. docs/rails.md gives the rules.
#pragma once

#include <vector>

#include "agent/host_ports.h"
#include "agent/nccl_settings.h"

namespace fabricbench {

// Both give each port that is no rail its reason. `gpus` are all of the host's, and may be none.
void choose_rails(std::vector<HostPort>& ports, const std::vector<PciPosition>& gpus);
// The ports that the site lets NCCL use.
void choose_rails_by_filter(std::vector<HostPort>& ports, const std::vector<PciPosition>& gpus,
                            const HcaFilter& filter);

// How near the port is to the nearest of the GPUs.
Nearness nearness_to_gpus(const HostPort& port, const std::vector<PciPosition>& gpus);

// A step of the choice, in spare_ports.cc. `family` holds ports of one model of card and one link
// layer. Of those that are down or at an odd speed, this leaves out the ones that were never meant
// to be rails.
void leave_out_spare_ports(const std::vector<HostPort*>& family,
                           const std::vector<PciPosition>& gpus);

}  // namespace fabricbench
