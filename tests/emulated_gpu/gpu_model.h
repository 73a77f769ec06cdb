// How long the emulated GPU takes. By default it is a toy, on which every call takes kCallUs. On a
// "full_size" node, times follow from published figures for the GPU's model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "kernels/harness/operations.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {

// Long enough that the sampler takes one call in each sample.
inline constexpr double kCallUs = 2000;
inline constexpr size_t kToyDeviceBytes = size_t{8} << 20U;

struct GpuModel {
  int compute_capability = 0;
  int multiprocessors = 0;
  int l2_cache_bytes = 0;
  int memory_bus_bits = 0;
  size_t memory_bytes = 0;
  // The datasheet's peaks. NVLink's is for one direction.
  double memory_gb_per_s = 0;
  double nvlink_gb_per_s = 0;
  std::map<Dtype, double> tflops;
  // What the best GEMM reaches of the BF16 peak.
  double gemm_share = 0;
  // An all-reduce's size over its time when the NVSwitches do the sums.
  double nvls_gb_per_s = 0;
  // What a copy reaches over NVLink-C2C, or 0 where the host is reached over PCIe.
  double c2c_gb_per_s = 0;
};

// A GPU's own value, or else the one that the node file gives for all of them.
template <typename Value>
Value gpu_setting(int gpu, const char* name, Value healthy) {
  return trait(gpu, name, node().value(name, std::move(healthy)));
}

bool is_full_size();
// The folder of the node file, which holds the node's sys and etc.
std::filesystem::path host_root();

std::string model_name(int gpu);
// A model that has no figures here behaves as an H200.
const GpuModel& model_of(int gpu);
size_t memory_bytes(int gpu);
std::string gpu_pci_address(int gpu);

bool have_nvlink(int gpu, int other);
// The peak of those of its links that are up.
double nvlink_gb_per_s(int gpu);
// What a copy to the host reaches.
double host_link_gb_per_s(int gpu);

// The rest are times on the current GPU.

// A call on the toy.
double toy_call_us();
// What every kernel costs, whatever it does.
double launch_us();
// From the end of a stream's work until the next that the waiting host gives it.
double wake_host_us();

// These three are beyond the launch, and so are 0 on the toy.
double memory_traffic_us(StreamKind kind, double bytes);
double chase_us(int chain_gpu, double steps);
double reference_gemm_us(double operations);

enum class Clocks : std::uint8_t { boosted, at_power_cap };
// Only for a full-size node.
double gemm_us(Dtype dtype, double operations, Clocks clocks);

struct Copy {
  // -1 for the host.
  int from_gpu = -1;
  int to_gpu = -1;
  double bytes = 0;
  bool is_pageable = false;
};
double copy_us(const Copy& copy);

inline double transfer_us(double bytes, double rate_gb_per_s) {
  return bytes / rate_gb_per_s / 1e3;
}

}  // namespace fabricbench::emulated
