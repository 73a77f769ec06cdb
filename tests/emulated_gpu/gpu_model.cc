// The figures are kept apart from the product's catalogue, so that a mistake there can show. Peaks
// are NVIDIA's dense ones. Shares of a peak were measured on one H200 unless a comment says
// otherwise.
#include "tests/emulated_gpu/gpu_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/units.h"
#include "kernels/harness/pattern.h"
#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {
namespace {

constexpr double kModelNvlinks = 18;
// 375 of 450 GB/s between two H100s.
constexpr double kNvlinkCopyShare = 0.83;
// Over PCIe 5 x16.
constexpr double kToDeviceGbPerS = 50.5;
constexpr double kToHostGbPerS = 53.1;
// Tensor cores at the power cap, against a burst: 692 of 808 TFLOPS.
constexpr double kPowerCapShare = 0.86;
// Healthy GPUs differ by this much either way, which gives a fleet of A100s' deviation of 1.15%.
constexpr double kGemmScatter = 0.02;

// These are only of the right order. No reference is held against them.
constexpr double kLaunchUs = 2.5;
constexpr double kWakeHostUs = 5;
constexpr double kLocalLoadUs = 0.3;
constexpr double kPeerLoadUs = 0.9;
constexpr double kPageableGbPerS = 12;
constexpr double kReferenceGemmTflops = 20;

std::map<Dtype, double> peaks(double fp64, double fp32, double tf32, double half, double byte) {
  return {{Dtype::fp64, fp64}, {Dtype::fp32, fp32}, {Dtype::tf32, tf32}, {Dtype::fp16, half},
          {Dtype::bf16, half}, {Dtype::fp8, byte},  {Dtype::int8, byte}};
}

std::map<std::string, GpuModel> published_models() {
  // Eight H100s' all-reduce has a bus bandwidth of 481 GB/s, which is 1.75 times 275.
  const GpuModel h100{.compute_capability = 9,
                      .multiprocessors = 132,
                      .l2_cache_bytes = 50 * kMiB,
                      .memory_bus_bits = 5120,
                      .memory_bytes = 81559 * kMiB,
                      .memory_gb_per_s = 3350,
                      .nvlink_gb_per_s = 450,
                      .tflops = peaks(67, 67, 494.5, 989, 1979),
                      .gemm_share = 0.80,
                      .nvls_gb_per_s = 275};
  GpuModel h200 = h100;
  h200.memory_bus_bits = 6016;
  h200.memory_bytes = 143771 * kMiB;
  h200.memory_gb_per_s = 4814;
  h200.gemm_share = 0.82;
  // Azure gives 937 GB/s for the 72 GPUs of a Blackwell rack, which is 1.97 times 475.
  const GpuModel b200{.compute_capability = 10,
                      .multiprocessors = 148,
                      .l2_cache_bytes = 126 * kMiB,
                      .memory_bus_bits = 7680,
                      .memory_bytes = 183359 * kMiB,
                      .memory_gb_per_s = 7700,
                      .nvlink_gb_per_s = 900,
                      .tflops = peaks(37, 75, 1100, 2250, 4500),
                      .gemm_share = 0.78,
                      .nvls_gb_per_s = 475};
  // What sets it apart from a B200 has not been checked against a source.
  GpuModel gb200 = b200;
  gb200.memory_bytes = 189471 * kMiB;
  gb200.memory_gb_per_s = 8000;
  gb200.tflops = peaks(40, 80, 1250, 2500, 5000);
  gb200.c2c_gb_per_s = 200;
  return {{"NVIDIA H100 80GB HBM3", h100},
          {"NVIDIA H200", h200},
          {"NVIDIA B200", b200},
          {"NVIDIA GB200", gb200}};
}

// "slowness" holds always. "slowness_once" holds in the first process that computes on the GPU.
double slowness() {
  static std::map<int, double> by_gpu;
  const int gpu = current_gpu();
  if (!by_gpu.contains(gpu)) {
    by_gpu[gpu] = trait(gpu, "slowness", 1.0);
    const double once = trait(gpu, "slowness_once", 1.0);
    const auto marker = host_root() / fmt::format("gpu{}-was-slow", gpu);
    if (once != 1 && std::filesystem::create_directory(marker)) {
      by_gpu[gpu] *= once;
    }
  }
  return by_gpu.at(gpu);
}

// From -1 to 1, and always the same for one GPU.
double luck(int gpu) {
  const auto bits = scramble((node().value("id", 0U) * 256) + gpu + 1);
  return (static_cast<double>(bits % 2001) / 1000) - 1;
}

double pcie_share(int gpu) {
  return std::ldexp(gpu_setting(gpu, "pcie_width", 16) / 16.0,
                    std::min(5, gpu_setting(gpu, "pcie_generation", 5)) - 5);
}

double copy_gb_per_s(const Copy& copy) {
  if (copy.from_gpu == copy.to_gpu) {
    return model_of(current_gpu()).memory_gb_per_s / 2;
  }
  if (copy.is_pageable) {
    return kPageableGbPerS;
  }
  if (copy.to_gpu < 0) {
    return host_link_gb_per_s(copy.from_gpu);
  }
  if (copy.from_gpu < 0) {
    return host_link_gb_per_s(copy.to_gpu) * kToDeviceGbPerS / kToHostGbPerS;
  }
  if (!have_nvlink(copy.from_gpu, copy.to_gpu)) {
    return std::min(host_link_gb_per_s(copy.from_gpu), host_link_gb_per_s(copy.to_gpu));
  }
  return kNvlinkCopyShare * std::min(nvlink_gb_per_s(copy.from_gpu), nvlink_gb_per_s(copy.to_gpu));
}

}  // namespace

bool is_full_size() {
  static const bool full_size = node().value("full_size", false);
  return full_size;
}

std::filesystem::path host_root() {
  return std::filesystem::path(variable("EMULATED_NODE")).parent_path();
}

std::string model_name(int gpu) { return gpu_setting(gpu, "model", std::string("NVIDIA H200")); }

const GpuModel& model_of(int gpu) {
  static const std::map<std::string, GpuModel> models = published_models();
  const auto found = models.find(model_name(gpu));
  return found != models.end() ? found->second : models.at("NVIDIA H200");
}

size_t memory_bytes(int gpu) {
  return gpu_setting(gpu, "memory_bytes",
                     is_full_size() ? model_of(gpu).memory_bytes : kToyDeviceBytes);
}

std::string gpu_pci_address(int gpu) {
  return trait(gpu, "pci_address",
               fmt::format("0000:{:02x}:00.0", trait(gpu, "pci_bus", 0x10 + gpu)));
}

bool have_nvlink(int gpu, int other) {
  const auto reaches = [](int from, int to) {
    return nvlink_gb_per_s(from) > 0 && !trait(from, "no_nvlink_to", std::set<int>()).contains(to);
  };
  return reaches(gpu, other) && reaches(other, gpu);
}

double nvlink_gb_per_s(int gpu) {
  if (!node().value("has_nvlink", true)) {
    return 0;
  }
  const double links_up =
      gpu_setting(gpu, "active_nvlinks", kModelNvlinks) - gpu_setting(gpu, "nvlinks_down", 0.0);
  return model_of(gpu).nvlink_gb_per_s * links_up / kModelNvlinks;
}

double host_link_gb_per_s(int gpu) {
  const double c2c = model_of(gpu).c2c_gb_per_s;
  return c2c > 0 ? c2c : kToHostGbPerS * pcie_share(gpu);
}

double toy_call_us() { return kCallUs * slowness(); }
double launch_us() { return is_full_size() ? kLaunchUs : toy_call_us(); }
double wake_host_us() { return is_full_size() ? kWakeHostUs : 0; }

double memory_traffic_us(StreamKind kind, double bytes) {
  static const std::map<StreamKind, double> shares = {{StreamKind::read, 0.966},
                                                      {StreamKind::write, 0.967},
                                                      {StreamKind::copy, 0.883},
                                                      {StreamKind::triad, 0.912}};
  const double rate_gb_per_s = shares.at(kind) * model_of(current_gpu()).memory_gb_per_s;
  return is_full_size() ? slowness() * transfer_us(bytes, rate_gb_per_s) : 0;
}

double chase_us(int chain_gpu, double steps) {
  const double load_us = chain_gpu == current_gpu() ? kLocalLoadUs : kPeerLoadUs;
  return is_full_size() ? steps * load_us : 0;
}

double reference_gemm_us(double operations) {
  return is_full_size() ? operations / kReferenceGemmTflops / 1e6 : 0;
}

double gemm_us(Dtype dtype, double operations, Clocks clocks) {
  // Each type's share of its peak, over BF16's.
  static const std::map<Dtype, double> relative_shares = {
      {Dtype::fp64, 1.17}, {Dtype::fp32, 0.93}, {Dtype::tf32, 0.99}, {Dtype::fp16, 0.97},
      {Dtype::bf16, 1},    {Dtype::fp8, 0.96},  {Dtype::int8, 0.92}};
  const GpuModel& model = model_of(current_gpu());
  const double tflops = model.tflops.at(dtype) * model.gemm_share * relative_shares.at(dtype) *
                        (clocks == Clocks::at_power_cap ? kPowerCapShare : 1) *
                        (1 + (kGemmScatter * luck(current_gpu())));
  return kLaunchUs + (slowness() * operations / tflops / 1e6);
}

double copy_us(const Copy& copy) {
  const char* link = copy.from_gpu >= 0 && copy.to_gpu >= 0 ? "nvlink_slowness" : "pcie_slowness";
  const auto link_slowness = [&](int gpu) { return gpu < 0 ? 1 : trait(gpu, link, 1.0); };
  const double healthy_us =
      is_full_size() ? kLaunchUs + transfer_us(copy.bytes, copy_gb_per_s(copy)) : kCallUs;
  return healthy_us * std::max(link_slowness(copy.from_gpu), link_slowness(copy.to_gpu));
}

}  // namespace fabricbench::emulated
