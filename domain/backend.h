// What the rest of the program may know of a backend. Code asks for the trait that it depends on,
// and never compares a backend with BACKEND_CUDA or BACKEND_CPU to learn one.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "common/names.h"

namespace fabricbench {

// What a backend's ranks compute on.
enum class Processor : std::uint8_t {
  // An imported result that does not say.
  unknown,
  host,
  gpu,
};

// What carries a backend's collectives and probes.
enum class Transport : std::uint8_t { none, mpi, nccl };

struct TransportTraits {
  // Its ranks find each other through a PMIx server on every node.
  bool needs_pmix = false;
  // Between GPUs it takes NVLink where there is any.
  bool uses_nvlink = false;
  // Between nodes it takes RDMA ports where there are any, and otherwise sockets.
  bool uses_rdma = false;
};

struct BackendTraits {
  pb::Backend backend = pb::BACKEND_UNSPECIFIED;
  Processor processor = Processor::unknown;
  Transport transport = Transport::none;
};

// A number that this build does not know, from a newer peer, has the traits of BACKEND_UNSPECIFIED.
const BackendTraits& traits_of(pb::Backend backend);
TransportTraits traits_of(Transport transport);

// Every backend that has a worker program.
std::span<const BackendTraits> all_backends();

inline bool runs_on_gpus(pb::Backend backend) {
  return traits_of(backend).processor == Processor::gpu;
}
inline bool runs_on_host(pb::Backend backend) {
  return traits_of(backend).processor == Processor::host;
}
inline Transport transport_of(pb::Backend backend) { return traits_of(backend).transport; }

// A parameter has one default for the host and one for GPUs. Empty leaves it unset.
const std::string& default_on(pb::Backend backend, const pb::ParamSpec& param);

}  // namespace fabricbench
