#include "controller/alert/cluster_manager.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "common/error.h"
#include "common/http/kubernetes.h"
#include "common/process/subprocess.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr const char* kAnnotation = "fabricbench/quarantine";
constexpr std::string_view kReasonPrefix = "fabricbench: ";
constexpr double kScontrolPatienceS = 30;
constexpr size_t kLongestErrorQuoted = 300;

class Kubernetes final : public ClusterManager {
 public:
  bool hold(const std::string& node, const std::string& reason) override {
    const nlohmann::json current = api_.get(path_of(node));
    if (is_cordoned(current)) {
      return is_ours(current);
    }
    change(node, current, {.annotation = reason, .unschedulable = true});
    return true;
  }

  bool release(const std::string& node) override {
    const nlohmann::json current = api_.get(path_of(node));
    if (is_cordoned(current) && is_ours(current)) {
      change(node, current, {.annotation = nullptr, .unschedulable = nullptr});
      return true;
    }
    change(node, current, {.annotation = nullptr, .unschedulable = is_cordoned(current)});
    return false;
  }

 private:
  using Pointer = nlohmann::json::json_pointer;

  // Null removes a field.
  struct Fields {
    nlohmann::json annotation;
    nlohmann::json unschedulable;
  };

  static std::string path_of(const std::string& node) { return "/api/v1/nodes/" + node; }
  static bool is_cordoned(const nlohmann::json& node) {
    return node.value(Pointer("/spec/unschedulable"), false);
  }

  // The server records who last set `unschedulable`. Our annotation would not do as a sign: it is
  // still there after an operator has uncordoned the node and cordoned it again.
  static bool is_ours(const nlohmann::json& node) {
    return std::ranges::any_of(
        node.value(Pointer("/metadata/managedFields"), nlohmann::json::array()),
        [](const nlohmann::json& entry) {
          return entry.value("manager", "") == KubernetesApi::kFieldManager &&
                 entry.contains(Pointer("/fieldsV1/f:spec/f:unschedulable"));
        });
  }

  // The server refuses it if the node has changed since it was read.
  void change(const std::string& node, const nlohmann::json& current, const Fields& fields) const {
    nlohmann::json changes;
    changes["metadata"]["resourceVersion"] = current.at("metadata").at("resourceVersion");
    changes["metadata"]["annotations"][kAnnotation] = fields.annotation;
    changes["spec"]["unschedulable"] = fields.unschedulable;
    api_.patch(path_of(node), changes);
  }

  KubernetesApi api_;
};

// Returns what it printed.
std::string scontrol(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "scontrol");
  ToolResult result;
  try {
    result = run_tool(arguments, kScontrolPatienceS);
  } catch (const Error& error) {
    fail(ErrorKind::bad_input, "{}", error.what());
  }
  if (!result.exit_status) {
    fail(ErrorKind::unavailable, "scontrol did not answer within {} s", kScontrolPatienceS);
  }
  if (!result.succeeded()) {
    fail(ErrorKind::unavailable, "scontrol failed: {}",
         printable(result.output.substr(0, kLongestErrorQuoted)));
  }
  return result.output;
}

class Slurm final : public ClusterManager {
 public:
  Slurm() { scontrol({"--version"}); }

  bool hold(const std::string& node, const std::string& reason) override {
    if (const auto given = drain_reason_of(node)) {
      return given->starts_with(kReasonPrefix);
    }
    scontrol({"update", "NodeName=" + node, "State=DRAIN",
              fmt::format("Reason={}{}", kReasonPrefix, reason)});
    return true;
  }

  bool release(const std::string& node) override {
    const bool ours = drain_reason_of(node).value_or("").starts_with(kReasonPrefix);
    if (ours) {
      scontrol({"update", "NodeName=" + node, "State=RESUME"});
    }
    return ours;
  }

 private:
  // Slurm has a reason for every node that is drained or down, and for no other.
  static std::optional<std::string> drain_reason_of(const std::string& node) {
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
