#pragma once

#include <optional>
#include <string>

#include "engine/roofline/basis.h"
#include "tools/sizing/deployment.h"
#include "tools/sizing/interconnect.h"

namespace fabricbench::sizing {

// One accelerator and its links, at the rates that it reaches in a long job.
struct Machine {
  std::string name;
  // What MFU is a share of.
  double peak_flops_per_s = 0;
  double gemm_flops_per_s = 0;
  // Attention stays in 16 bits when the weights have 8.
  double attention_gemm_flops_per_s = 0;
  double flash_share = 0;
  double memory_bytes_per_s = 0;
  double usable_bytes = 0;
  double launch_s = 0;
  // How many outputs a GEMM could have made on the units that idle at its end.
  double tail_elements = 0;
  std::optional<double> power_w;
  Interconnect net;

  // `count` products of m x k by k x n in one kernel, which moves `bytes` in all.
  double gemm_s(double m, double n, double k, double count, double bytes) const;
  // A kernel that only moves data.
  double stream_s(double bytes) const { return launch_s + (bytes / memory_bytes_per_s); }
};

// `run` may be null. Records in `basis` where each figure came from. Throws bad_input.
Machine build_machine(const Deployment& deployment, const pb::Run* run, Basis& basis);

// A synchronous job moves at the pace of its slowest part, so all are slowed alike.
Machine slowed(Machine machine, const Slowdown& slowdown);

}  // namespace fabricbench::sizing
