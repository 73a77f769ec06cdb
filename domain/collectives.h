// The collective operations, as NCCL names them and nccl-tests measures them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "domain/dtype.h"

namespace fabricbench {

enum class Collective : std::uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  reduce,
  alltoall,
  sendrecv,
};

struct CollectiveTraits {
  // Results of this collective and nothing else, measured or imported, go by this name.
  const char* name = "";
  // nccl-tests prints an operation such as "sum" for it.
  bool has_operation = false;
  bool has_root = false;
  // The size is divided among the ranks, and the library's `count` is one rank's share.
  bool in_shares = false;
  // How many times a rank's link carries the (n-1)/n of the size that is other ranks'. 0 where it
  // carries the whole size once.
  int ring_passes = 0;
};

const CollectiveTraits& traits_of(Collective collective);
// The collective whose results go by this benchmark's name, if any.
std::optional<Collective> find_collective(std::string_view benchmark);

// Ours, and then gather and scatter, which only imported logs have.
std::span<const CollectiveTraits> nccl_tests_collectives();
// Null if it is none of those.
const CollectiveTraits* find_nccl_tests_collective(std::string_view benchmark);

// busbw over algbw.
double bus_factor(const CollectiveTraits& collective, double ranks);
inline double bus_factor(Collective collective, double ranks) {
  return bus_factor(traits_of(collective), ranks);
}

// nccl-tests calls fp32 "float". A type that has no name on the other side keeps its own.
std::string to_nccl_tests_type(const std::string& dtype);
std::string from_nccl_tests_type(const std::string& type);
// Nothing for a type that neither nccl-tests nor rccl-tests has.
std::optional<unsigned> nccl_tests_type_bytes(const std::string& type);

}  // namespace fabricbench
