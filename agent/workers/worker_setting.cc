#include "agent/workers/worker_setting.h"

#include <algorithm>

#include "agent/rails/network.h"
#include "agent/workers/task_traits.h"
#include "common/error.h"
#include "common/text.h"

namespace fabricbench {

std::vector<std::string> named_interfaces(const WorkerSetting& setting) {
  const std::string pinned = pinned_interface(setting.task, setting.options.name);
  if (pinned.empty()) {
    return to_vector(setting.inventory.interfaces());
  }
  if (std::ranges::count(setting.inventory.rails(), pinned, &pb::Rail::interface) == 0) {
    fail(ErrorKind::failed, "{} is not one of this node's rails", printable(pinned));
  }
  // Agents on one host that named no interface meet on loopback, as in any other task.
  const bool on_loopback = setting.task.loopback() && setting.inventory.interfaces().empty();
  return on_loopback ? std::vector<std::string>{} : std::vector{pinned};
}

pb::Rail rail_of_probe(const WorkerSetting& setting) {
  const bool uses_tcp = setting.task.controls().transport() == pb::PROBE_TRANSPORT_TCP;
  if (named_interfaces(setting).empty() && uses_tcp) {
    pb::Rail loopback;
    loopback.set_interface("lo");
    loopback.set_address("127.0.0.1/8");
    return loopback;
  }
  const std::string pinned = pinned_interface(setting.task, setting.options.name);
  const auto rail = std::ranges::find(setting.inventory.rails(), pinned, &pb::Rail::interface);
  if (rail == setting.inventory.rails().end()) {
    fail(ErrorKind::failed, "the probe names none of this node's rails");
  }
  return *rail;
}

std::vector<std::string> task_interfaces(const WorkerSetting& setting) {
  std::vector<std::string> names = named_interfaces(setting);
  std::erase_if(names, [&](const std::string& name) {
    return is_efa(find_nic(setting.inventory, name).value_or(pb::Nic()));
  });
  return names;
}

std::vector<std::string> task_rdma_ports(const WorkerSetting& setting) {
  std::vector<std::string> names = task_interfaces(setting);
  std::erase_if(names,
                [&](const std::string& name) { return !is_rdma_port(setting.inventory, name); });
  return names;
}

std::vector<std::string> task_socket_interfaces(const WorkerSetting& setting) {
  std::vector<std::string> names = task_interfaces(setting);
  std::erase_if(names,
                [&](const std::string& name) { return is_rdma_port(setting.inventory, name); });
  return names;
}

}  // namespace fabricbench
