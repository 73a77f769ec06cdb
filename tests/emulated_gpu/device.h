// What the emulated runtime, cuBLASLt, NCCL and kernels share. Work is done at once on the host,
// and is timed by a model, so times are exact and mean nothing.
#pragma once

namespace fabricbench::emulated {

// The index in the node file, which is the reverse of CUDA's ordinal, as it may be on real nodes.
int current_gpu();

// Moves the device's clock on, scaled by the current GPU's "slowness".
void spend_us(double time_us);

// Device memory is readable only while one of these exists, so host code that touches it crashes.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

// Long enough that the sampler takes one call in each sample.
inline constexpr double kCallUs = 2000;

}  // namespace fabricbench::emulated
