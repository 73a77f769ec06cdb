#include "agent/inventory.h"

#include <net/if.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "agent/child_process.h"
#include "agent/network.h"
#include "agent/rails.h"
#include "agent/secrets.h"
#include "agent/worker_environment.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "common/version.h"

namespace fabricbench {
namespace {

// Without persistence mode, the driver takes several seconds to wake each GPU.
constexpr double kProbeTimeoutS = 90;

std::string local_hostname() {
  utsname system{};
  ::uname(&system);
  return printable(system.nodename);
}

pb::Inventory probe_worker(const fs::path& program) {
  if (::access(program.c_str(), X_OK) != 0) {
    fail(ErrorKind::unavailable,
         "{} is missing; it is left out of a build made without its libraries", program.string());
  }
  ChildProcess worker({program}, current_environment());
  pb::ToWorker request;
  request.set_probe(true);
  worker.send(request);
  for (const auto start = Clock::now(); seconds_since(start) < kProbeTimeoutS;) {
    std::vector<pollfd> descriptors;
    worker.watch(descriptors);
    ::poll(descriptors.data(), descriptors.size(), 20);
    if (const auto replies = worker.service(); !replies.empty()) {
      if (!replies.front().has_inventory()) {
        throw Error(ErrorKind::unavailable, replies.front().outcome().reason());
      }
      worker.kill(Clock::now() + from_seconds(kProbeTimeoutS));
      return replies.front().inventory();
    }
    if (worker.exited()) {
      fail(ErrorKind::unavailable, "{} {}: {}", program.filename().string(), worker.describe_exit(),
           worker.output_tail());
    }
  }
  fail(ErrorKind::unavailable, "{} gave no answer in {}", program.filename().string(),
       format_duration(kProbeTimeoutS));
}

// True even where the driver is missing or broken.
bool has_nvidia_gpus(const fs::path& host_root) {
  const fs::path devices = host_root / "sys/bus/pci/devices";
  std::error_code ignored;
  return fs::exists(host_root / "dev/nvidiactl", ignored) ||
         std::ranges::any_of(list_directory(devices), [&](const std::string& address) {
           return read_attribute(devices / address / "vendor") == "0x10de" &&
                  read_attribute(devices / address / "class").value_or("").starts_with("0x03");
         });
}

std::string cpu_model(const fs::path& host_root) {
  for (const auto& line : split(read_attribute(host_root / "proc/cpuinfo").value_or(""), "\n")) {
    if (line.starts_with("model name") || line.starts_with("CPU part")) {
      return trim(line.substr(line.find(':') + 1));
    }
  }
  return "unknown";
}

// off, passthrough or translated.
std::string iommu_mode(const fs::path& host_root) {
  const fs::path groups = host_root / "sys/kernel/iommu_groups";
  const auto names = list_directory(groups);
  if (names.empty()) {
    return "off";
  }
  const auto identity = std::ranges::count_if(names, [&](const std::string& name) {
    return read_attribute(groups / name / "type") == "identity";
  });
  return 2 * static_cast<size_t>(identity) > names.size() ? "passthrough" : "translated";
}

void describe_host(const AgentOptions& options, pb::Inventory& inventory) {
  const fs::path& root = options.host_root;
  inventory.set_hostname(local_hostname());
  inventory.set_host_id(
      read_attribute(root / "proc/sys/kernel/random/boot_id").value_or(local_hostname()));
  std::error_code ignored;
  inventory.set_network_id(inventory.host_id() +
                           fs::read_symlink("/proc/self/ns/net", ignored).string());
  inventory.mutable_cpu()->set_model(cpu_model(root));

  utsname system{};
  ::uname(&system);
  auto& versions = *inventory.mutable_versions();
  versions["fabricbench"] = build_version();
  versions["kernel"] = printable(system.release);
  if (const auto bios = read_attribute(root / "sys/class/dmi/id/bios_version")) {
    versions["bios"] = *bios;
  }
  auto& settings = *inventory.mutable_settings();
  settings["iommu"] = iommu_mode(root);
  if (rlimit locked{}; ::getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
    settings["memlock_limit"] =
        locked.rlim_cur == RLIM_INFINITY ? "unlimited" : format_size(locked.rlim_cur);
  }
  for (const auto& [name, value] : current_environment()) {
    if (is_recorded_variable(name)) {
      (*inventory.mutable_environment())[printable(name)] =
          without_secrets(printable(value), current_environment());
    }
  }
}

void describe_network(const AgentOptions& options, pb::Inventory& inventory) {
  std::vector<std::string> names;
  for (pb::Nic& nic : list_nics(options.host_root)) {
    names.push_back(nic.name());
    *inventory.add_nics() = std::move(nic);
  }
  for (const std::string& name : options.interfaces) {
    const auto nic = find_nic(inventory, name);
    if (nic) {
      inventory.add_interfaces(nic->name());
    } else if (::if_nametoindex(name.c_str()) != 0) {
      // A process that entered a network namespace still sees the sysfs of the one it left.
      inventory.add_interfaces(name);
    } else {
      throw Error(ErrorKind::bad_input, unknown_name("interface", name, names));
    }
  }
}

void describe_gpus(const AgentOptions& options, const GpuMonitor& monitor,
                   pb::Inventory& inventory) {
  std::vector<pb::Gpu> gpus = to_vector(inventory.gpus());
  std::vector<std::string> known;
  for (pb::Gpu& gpu : gpus) {
    monitor.describe(gpu);
    look_for_nvswitches(options.host_root, gpu);
    const fs::path folder = options.host_root / "sys/bus/pci/devices" / gpu.pci_address();
    const auto node = to_integer(read_attribute(folder / "numa_node").value_or("")).value_or(-1);
    if (node >= 0) {
      gpu.set_numa_node(static_cast<std::int32_t>(node));
    }
    known.insert(known.end(), {std::to_string(gpu.index()), gpu.uuid()});
  }
  for (const std::string& wanted : options.gpus) {
    if (!gpus.empty() && std::ranges::count(known, wanted) == 0) {
      throw Error(ErrorKind::bad_input, unknown_name("GPU", wanted, known));
    }
  }
  std::ranges::sort(gpus, {}, &pb::Gpu::index);
  inventory.clear_gpus();
  for (const pb::Gpu& gpu : gpus) {
    if (options.gpus.empty() || std::ranges::count(options.gpus, gpu.uuid()) > 0 ||
        std::ranges::count(options.gpus, std::to_string(gpu.index())) > 0) {
      *inventory.add_gpus() = gpu;
    }
  }
  if (const auto driver = monitor.driver_version()) {
    (*inventory.mutable_versions())["driver"] = *driver;
  }
  if (!monitor.limitation().empty()) {
    inventory.add_limitations("no GPU telemetry, health counters or busy check: " +
                              monitor.limitation());
  }
}

}  // namespace

std::string default_node_name() { return split(local_hostname(), ".").front(); }

pb::Inventory take_inventory(const AgentOptions& options, const GpuMonitor& monitor) {
  pb::Inventory inventory;
  const bool cuda = options.backend == pb::BACKEND_CUDA ||
                    (options.backend != pb::BACKEND_CPU &&
                     (has_nvidia_gpus(options.host_root) || monitor.limitation().empty()));
  inventory.set_backend(cuda ? pb::BACKEND_CUDA : pb::BACKEND_CPU);
  const auto add_backend = [&](pb::Backend backend) {
    try {
      inventory.MergeFrom(probe_worker(options.worker_path(backend)));
    } catch (const Error& error) {
      (*inventory.mutable_backend_problems())[name_of(backend)] = printable(error.what());
    }
  };
  add_backend(pb::BACKEND_CPU);
  if (cuda) {
    add_backend(pb::BACKEND_CUDA);
    describe_gpus(options, monitor, inventory);
  }
  describe_host(options, inventory);
  describe_network(options, inventory);
  for (pb::Rail& rail : find_rails(options, inventory)) {
    *inventory.add_rails() = std::move(rail);
  }
  inventory.set_shares_gpu(options.share_gpu);
  inventory.set_gpus_restricted(!options.gpus.empty());
  inventory.set_storage_allowed(!options.storage_directory.empty());
  for (const pb::CustomBenchmark& custom : options.config.benchmarks()) {
    *inventory.add_custom_benchmarks() = custom.spec();
  }
  for (const pb::LoadTarget& target : options.config.targets()) {
    inventory.add_load_targets(target.name());
  }
  return inventory;
}

}  // namespace fabricbench
