#include "controller/alert/cluster_manager.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/http/kubernetes.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr const char* kAnnotation = "fabricbench/quarantine";
constexpr std::string_view kReasonPrefix = "fabricbench: ";
constexpr double kScontrolPatienceS = 30;

class Kubernetes final : public ClusterManager {
 public:
  bool hold(const std::string& node, const std::string& reason) override {
    const nlohmann::json current = api_.get(path_of(node));
    if (is_cordoned(current)) {
      return is_ours(current);
    }
    change(node, current, reason, true);
    return true;
  }

  bool release(const std::string& node) override {
    const nlohmann::json current = api_.get(path_of(node));
    const bool ours = is_cordoned(current) && is_ours(current);
    change(node, current, nullptr, ours ? nlohmann::json() : nlohmann::json(is_cordoned(current)));
    return ours;
  }

 private:
  using Pointer = nlohmann::json::json_pointer;

  static std::string path_of(const std::string& node) { return "/api/v1/nodes/" + node; }
  static bool is_cordoned(const nlohmann::json& node) {
    return node.value(Pointer("/spec/unschedulable"), false);
  }

  // The annotation would outlast an operator's uncordon and cordon. The field's owner does not.
  static bool is_ours(const nlohmann::json& node) {
    return std::ranges::any_of(
        node.value(Pointer("/metadata/managedFields"), nlohmann::json::array()),
        [](const nlohmann::json& entry) {
          return entry.value("manager", "") == KubernetesApi::kFieldManager &&
                 entry.contains(Pointer("/fieldsV1/f:spec/f:unschedulable"));
        });
  }

  // The server refuses it if the node has changed since it was read.
  void change(const std::string& node, const nlohmann::json& current, const nlohmann::json& reason,
              const nlohmann::json& cordoned) const {
    nlohmann::json changes;
    changes["metadata"]["resourceVersion"] = current.at("metadata").at("resourceVersion");
    changes["metadata"]["annotations"][kAnnotation] = reason;
    changes["spec"]["unschedulable"] = cordoned;
    api_.patch(path_of(node), changes);
  }

  KubernetesApi api_;
};

// Returns what it printed.
std::string scontrol(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "scontrol");
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  const FileDescriptor output(::memfd_create("scontrol", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, "scontrol", &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorKind::bad_input, "cannot start scontrol: {}", errno_text(error));
  }
  int status = -1;
  for (const auto start = Clock::now(); ::waitpid(pid, &status, WNOHANG) == 0;
       std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (seconds_since(start) > kScontrolPatienceS) {
      ::kill(pid, SIGKILL);
    }
  }
  std::string text =
      trim(printable(read_file(fmt::format("/proc/self/fd/{}", output.get()), kMiB)));
  if (status != 0) {
    fail(ErrorKind::unavailable, "scontrol failed: {}", text.substr(0, 300));
  }
  return text;
}

class Slurm final : public ClusterManager {
 public:
  Slurm() { scontrol({"--version"}); }

  bool hold(const std::string& node, const std::string& reason) override {
    if (const auto given = reason_of(node)) {
      return given->starts_with(kReasonPrefix);
    }
    scontrol({"update", "NodeName=" + node, "State=DRAIN",
              fmt::format("Reason={}{}", kReasonPrefix, reason)});
    return true;
  }

  bool release(const std::string& node) override {
    const bool ours = reason_of(node).value_or("").starts_with(kReasonPrefix);
    if (ours) {
      scontrol({"update", "NodeName=" + node, "State=RESUME"});
    }
    return ours;
  }

 private:
  // A node has one while it is drained or down.
  static std::optional<std::string> reason_of(const std::string& node) {
    for (const std::string& line : split(scontrol({"show", "node=" + node}), "\n")) {
      if (line.starts_with("Reason=")) {
        return line.substr(line.find('=') + 1);
      }
    }
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<ClusterManager> open_cluster_manager(const std::string& kind) {
  if (kind == "slurm") {
    return std::make_unique<Slurm>();
  }
  return std::make_unique<Kubernetes>();
}

}  // namespace fabricbench
