#include "agent/disturbances/tenants.h"

#include <algorithm>

#include "common/error.h"
#include "common/http/kubernetes.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/device_name.h"

namespace fabricbench {
namespace {

constexpr auto kTenantPollInterval = std::chrono::milliseconds(500);
// Every node that is being tested asks the API server this often.
constexpr double kPodListAgeS = 1.5;
// A task that does not give way has no need to know at once.
constexpr auto kTenantLogInterval = std::chrono::seconds(2);
constexpr double kLoggedPodListAgeS = 30;

std::optional<std::string> marked_busy(const fs::path& path) {
  std::error_code error;
  const bool busy =
      fs::is_directory(path, error) ? !list_directory(path).empty() : fs::exists(path, error);
  return busy ? std::optional(printable(path.string()) + " marks it as busy") : std::nullopt;
}

// Each step of a job has a process named like "slurmstepd: [1234.0]".
std::optional<std::string> slurm_job(const fs::path& proc) {
  const std::string own = environment_variable("SLURM_JOB_ID").value_or("");
  for (const std::string& pid : list_directory(proc)) {
    if (to_count(pid) && read_attribute(proc / pid / "comm") == "slurmstepd") {
      const std::string title = read_attribute(proc / pid / "cmdline").value_or("");
      const std::string job = split(split(title, "[").back(), ".").front();
      if (to_count(job) && job != own) {
        return "Slurm job " + job + " is running on it";
      }
    }
  }
  return std::nullopt;
}

bool asks_for_gpus(const nlohmann::json& pod) {
  using Pointer = nlohmann::json::json_pointer;
  for (const auto& container : pod.value(Pointer("/spec/containers"), nlohmann::json::array())) {
    const auto limits = container.value(Pointer("/resources/limits"), nlohmann::json::object());
    for (const auto& limit : limits.items()) {
      if (limit.key().starts_with("nvidia.com/") && limit.value() != "0") {
        return true;
      }
    }
  }
  return !pod.value(Pointer("/spec/resourceClaims"), nlohmann::json::array()).empty();
}

}  // namespace

bool is_tenant_pod(const nlohmann::json& pod, const pb::Inventory& node) {
  const auto text_at = [&](const char* path) {
    return pod.value(nlohmann::json::json_pointer(path), "");
  };
  if (text_at("/metadata/labels/app.kubernetes.io~1name") == "fabricbench") {
    // A one-shot Job uses the node as any tenant does, for every agent but its own.
    return text_at("/metadata/labels/app.kubernetes.io~1component") == "once" &&
           !environment_variable("JOB_COMPLETION_INDEX");
  }
  const std::string owner = text_at("/metadata/ownerReferences/0/kind");
  // Such a pod never leaves, and the GPU Operator's own may hold a claim on every GPU.
  if (owner == "DaemonSet") {
    return false;
  }
  if (!node.gpus().empty()) {
    return asks_for_gpus(pod);
  }
  return owner != "Node" && text_at("/metadata/namespace") != "kube-system";
}

std::optional<std::string> Tenants::find() {
  if (const auto signs = list_local_signs(); !signs.empty()) {
    return signs.front().description;
  }
  const PodListing pods = list_pods(kPodListAgeS);
  return pods.failure ? "it may have a tenant: " + *pods.failure : pods.tenant;
}

std::vector<TenantSign> Tenants::list_signs() {
  std::vector<TenantSign> signs = list_local_signs();
  if (const auto pod = list_pods(kLoggedPodListAgeS).tenant) {
    signs.push_back({.description = *pod});
  }
  return signs;
}

std::vector<TenantSign> Tenants::list_local_signs() const {
  std::vector<TenantSign> signs;
  if (const auto mark = marked_busy(options_.busy_file)) {
    signs.push_back({.description = *mark});
  }
  // Processes are counted and not identified, since NVML's ids mean nothing within a container. Our
  // own are counted before and after, in case one of our tasks starts or ends meanwhile.
  for (const pb::Gpu& gpu : inventory_.gpus()) {
    const size_t ours_before = claims_.holders(gpu.uuid());
    const size_t processes = options_.share_gpu ? 0 : monitor_.process_count(gpu);
    if (processes > std::max(ours_before, claims_.holders(gpu.uuid()))) {
      signs.push_back({.description = "another process is running on " + device_name(gpu),
                       .gpu_uuid = gpu.uuid()});
    }
  }
  if (const auto job = slurm_job(options_.host_root / "proc")) {
    signs.push_back({.description = *job});
  }
  return signs;
}

Tenants::PodListing Tenants::list_pods(double oldest_s) {
  const std::scoped_lock lock(mutex_);
  if (!options_.kubernetes || (pods_read_at_ && seconds_since(*pods_read_at_) < oldest_s)) {
    return pods_;
  }
  pods_ = {};
  try {
    // resourceVersion=0 lets the server answer from its cache.
    const nlohmann::json pods =
        KubernetesApi().get(fmt::format("/api/v1/"
                                        "pods?resourceVersion=0&fieldSelector=spec.nodeName={},"
                                        "status.phase!=Succeeded,status.phase!=Failed",
                                        options_.name));
    for (const auto& pod : pods.at("items")) {
      if (is_tenant_pod(pod, inventory_)) {
        pods_.tenant = printable(fmt::format("the pod {}/{} is on it",
                                             pod.at("metadata").value("namespace", ""),
                                             pod.at("metadata").value("name", "")));
      }
    }
  } catch (const std::exception& error) {
    pods_.failure = error.what();
  }
  pods_read_at_ = Clock::now();
  return pods_;
}

TenantWatch::TenantWatch(Tenants& tenants, TimeSource& time)
    : thread_([this, &tenants, &time](const std::stop_token& stop) {
        std::optional<std::string> sign;
        while (!sign && time.sleep_for(kTenantPollInterval, stop)) {
          sign = tenants.find();
        }
        const std::scoped_lock lock(mutex_);
        arrival_ = std::move(sign);
      }) {}

std::optional<std::string> TenantWatch::arrival() const {
  const std::scoped_lock lock(mutex_);
  return arrival_;
}

TenantLog::TenantLog(Tenants& tenants, TimeSource& time)
    : tenants_(tenants), thread_([this, &time](const std::stop_token& stop) {
        look();
        while (time.sleep_for(kTenantLogInterval, stop)) {
          look();
        }
      }) {}

void TenantLog::look() {
  for (TenantSign& sign : tenants_.list_signs()) {
    if (std::ranges::count(signs_, sign) == 0) {
      signs_.push_back(std::move(sign));
    }
  }
}

std::vector<TenantSign> TenantLog::finish() {
  thread_ = {};
  look();
  return signs_;
}

std::map<std::string, std::string> kubernetes_labels(const std::string& node) {
  return KubernetesApi()
      .get("/api/v1/nodes/" + node)
      .at("metadata")
      .value("labels", std::map<std::string, std::string>{});
}

}  // namespace fabricbench
