#include "kernels/worker/cuda/cuda_backend.h"

#include <cublasLt.h>
#include <nvtx3/nvToolsExt.h>

#include <fstream>
#include <map>

#include "common/error.h"
#include "common/files.h"
#include "domain/device_name.h"
#include "kernels/backends/cuda/cuda_device.h"
#include "kernels/transports/nccl/nccl_communicator.h"
#include "kernels/transports/nccl_log/nccl_log.h"
#include "kernels/worker/affinity.h"

namespace fabricbench {
namespace {

// As NVML and nvidia-smi print it.
std::string format_uuid(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) {
      text += '-';
    }
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

// Creates no context, so it disturbs no GPU that is in use.
pb::Gpu describe_gpu(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe a GPU");
  pb::Gpu gpu;
  gpu.set_index(ordinal);
  gpu.set_uuid(format_uuid(properties.uuid));
  gpu.set_model(properties.name);
  gpu.set_partitioned(gpu.model().find(" MIG ") != std::string::npos);
  gpu.set_pci_address(fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID,
                                  properties.pciBusID, properties.pciDeviceID));
  gpu.set_memory_bytes(properties.totalGlobalMem);
  gpu.set_compute_capability(fmt::format("{}.{}", properties.major, properties.minor));
  gpu.set_multiprocessors(properties.multiProcessorCount);
  gpu.set_l2_cache_bytes(properties.l2CacheSize);
  int memory_clock_khz = 0;
  if (cudaDeviceGetAttribute(&memory_clock_khz, cudaDevAttrMemoryClockRate, ordinal) !=
      cudaSuccess) {
    cudaGetLastError();  // Or the next launch would report it.
  } else if (memory_clock_khz > 0 && properties.memoryBusWidth > 0) {
    gpu.set_memory_pin_rate_gb_per_s(2.0 * memory_clock_khz * properties.memoryBusWidth / 8 / 1e6);
  }
  return gpu;
}

std::string format_cuda_version(int code) {
  return fmt::format("{}.{}", code / 1000, code % 1000 / 10);
}

std::string describe_old_driver() {
  // The oldest driver that runs each major version of CUDA, from the toolkit's release notes.
  const std::map<int, int> oldest_drivers = {{12, 525}, {13, 580}};
  constexpr int kMajor = CUDART_VERSION / 1000;
  const std::string needed = oldest_drivers.contains(kMajor)
                                 ? fmt::format("driver {} or later", oldest_drivers.at(kMajor))
                                 : fmt::format("a driver for CUDA {}", kMajor);
  const std::string worker = fmt::format("this worker was built with CUDA {}, which needs {}",
                                         format_cuda_version(CUDART_VERSION), needed);
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return fmt::format("the NVIDIA driver's libcuda.so.1 was not found; {}", worker);
  }
  return fmt::format(
      "the NVIDIA driver supports CUDA up to {}, but {}; upgrade the driver, or build fabricbench "
      "with an older toolkit",
      format_cuda_version(driver), worker);
}

// CUDA's own words for these failures do not say what to do.
int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  switch (status) {
    case cudaErrorInsufficientDriver:
      throw Error(ErrorKind::failed, describe_old_driver());
    case cudaErrorSystemNotReady:
      fail(ErrorKind::failed,
           "the NVLink fabric manager is not ready (CUDA error 802); start "
           "nvidia-fabricmanager.service, or wait for it after a reboot");
    case cudaErrorSystemDriverMismatch:
      fail(ErrorKind::failed,
           "libcuda.so.1 and the NVIDIA kernel module have different versions (CUDA error 803); "
           "reboot after an upgrade of the driver, or remove a stray copy of the library");
    default:
      check_cuda(status, "find any GPU");
  }
  return count;
}

std::vector<pb::Gpu> visible_gpus() {
  const int count = count_gpus();
  std::vector<pb::Gpu> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    gpus.push_back(describe_gpu(ordinal));
  }
  return gpus;
}

class CudaBackend final : public Backend {
 public:
  pb::Inventory describe() override {
    pb::Inventory inventory;
    for (pb::Gpu& gpu : visible_gpus()) {
      *inventory.add_gpus() = std::move(gpu);
    }
    int runtime = 0;
    int driver = 0;
    check_cuda(cudaRuntimeGetVersion(&runtime), "give its version");
    check_cuda(cudaDriverGetVersion(&driver), "give the driver's version");
    const size_t cublas = cublasLtGetVersion();
    auto& versions = *inventory.mutable_versions();
    versions["cuda"] = format_cuda_version(runtime);
    versions["cuda_driver"] = format_cuda_version(driver);
    versions["cublaslt"] =
        fmt::format("{}.{}.{}", cublas / 10000, cublas / 100 % 100, cublas % 100);
    versions["nccl"] = nccl_version();
    return inventory;
  }

  std::vector<std::unique_ptr<Device>> open(const pb::Launch& launch) override {
    // Before CUDA starts, so that its threads and pinned memory are near the GPU too.
    if (launch.gpus_size() == 1 && launch.gpus(0).has_numa_node() &&
        bind_to_numa_node(launch.gpus(0).numa_node())) {
      conditions_["numa_node"] = std::to_string(launch.gpus(0).numa_node());
    }
    // CUDA's numbering can differ from the inventory's; the UUID cannot.
    const std::vector<pb::Gpu> visible = visible_gpus();
    std::vector<std::unique_ptr<Device>> devices;
    for (const pb::Gpu& wanted : launch.gpus()) {
      const auto found = std::ranges::find(visible, wanted.uuid(), &pb::Gpu::uuid);
      if (found == visible.end()) {
        fail(ErrorKind::hardware, "{} ({}) has disappeared since the agent started",
             device_name(wanted), wanted.uuid());
      }
      devices.push_back(std::make_unique<CudaDevice>(found->index()));
    }
    return devices;
  }

  std::unique_ptr<Communicator> join(const pb::Launch& launch, Device& device,
                                     const Rendezvous& rendezvous) override {
    return join_nccl(dynamic_cast<CudaDevice&>(device), launch.rank(), launch.task().ranks_size(),
                     rendezvous);
  }

  Conditions conditions() override {
    // The agent points this at the task's scratch directory.
    std::ifstream log(environment_variable("NCCL_DEBUG_FILE").value_or(""));
    conditions_.merge(read_nccl_log(log));
    return conditions_;
  }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

 private:
  Conditions conditions_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend() { return std::make_unique<CudaBackend>(); }

}  // namespace fabricbench
