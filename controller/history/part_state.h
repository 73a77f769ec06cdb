// The state of a part as figures: how many GPUs and rails a node has, whether a port is up and how
// fast, and a GPU's links. It is how a fault that no benchmark showed is known to be mended.
#pragma once

#include "controller/history/figures.h"
#include "controller/history/run_index.h"

namespace fabricbench {

// `part` is a GPU or a port of the node. Any other name gives the node's own figures alone. What
// the run did not read is absent. More is better in each.
Figures state_of(const RunIndex& run, const std::string& node, const std::string& part);

// The figures in which a finding's part falls short of its job, its topology or like parts, each
// with the value that it should have.
Figures state_wanted(const RunIndex& run, const pb::Finding& finding);

// As agents of older releases do, unless they are given --interface.
bool takes_every_rdma_port(const pb::Node& node);

// One of them is a GPU's registration with the NVLink fabric manager.
bool wants_nvlink_fabric(const Figures& wanted);

}  // namespace fabricbench
