#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/names.h"
#include "proto/model.pb.h"

namespace fabricbench::sizing {

// What a roofline calls the link between a device and its host, as a resource and as a bound.
inline constexpr const char* kHostLinkResource = "host_transfer";

// What one device does and moves in some piece of work.
struct Operation {
  std::string name;
  // Empty: the device's fastest measured type.
  std::string dtype;
  double flops = 0;
  double memory_bytes = 0;
  double network_bytes = 0;
  double host_bytes = 0;
  std::optional<double> time_us;
};

// "name=mlp,dtype=bf16,flops=2e12,memory=4G,network=64M,host=1M,time=5ms", or with shape=MxNxK in
// place of flops and memory. Throws bad_input.
Operation parse_operation(const std::string& text);

// The ceilings of each kind of device in the run, with its GEMMs placed under them. Nothing if no
// device has both a compute and a memory ceiling, one of them measured: a datasheet stands in for
// the other. One pass over the run's points; it does not throw.
std::optional<pb::Roofline> roofline_of(const pb::Run& run);

// Adds the operation for each device that has its ceilings. Throws bad_input if none has.
void place_operation(const Operation& operation, pb::Roofline& roofline);

}  // namespace fabricbench::sizing
