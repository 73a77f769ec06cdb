#pragma once

#include <memory>
#include <string>

#include "kernels/harness/device.h"

namespace fabricbench {

// Initialises MPI, which finds the node's PMIx server through the environment. Once per process.
std::unique_ptr<Communicator> join_mpi(bool overlaps_collectives);

// "Open MPI v4.1.4". Needs no initialisation.
std::string mpi_version();

}  // namespace fabricbench
