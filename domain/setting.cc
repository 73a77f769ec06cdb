#include "domain/setting.h"

#include <fmt/format.h>

#include <utility>

#include "common/text.h"

namespace fabricbench {

pb::Setting setting_of(const pb::Task& task, const pb::Point& point) {
  pb::Setting setting;
  if (task.has_rail()) {
    setting.set_probe_backend(task.backend());
    if (task.has_flow_plan()) {
      setting.set_probe_transport(task.controls().transport());
    }
    return setting;
  }
  *setting.mutable_params() = point.params();
  if (point.has_peer_device()) {
    setting.set_peer_device(point.peer_device());
  }
  if (!point.has_device() && task.ranks() > 1) {
    setting.set_ranks(task.ranks());
  }
  if (const std::string& algorithm = task.controls().algorithm();
      !algorithm.empty() && algorithm != "auto") {
    setting.set_algorithm(algorithm);
  }
  return setting;
}

std::string describe(const pb::Setting& setting) {
  if (setting.has_former_text()) {
    return setting.former_text();
  }
  if (setting.has_probe_transport()) {
    return name_of(setting.probe_backend()) + " over " + name_of(setting.probe_transport());
  }
  if (setting.has_probe_backend()) {
    return name_of(setting.probe_backend());
  }
  std::vector<std::string> terms = {format_params(setting.params())};
  if (setting.has_peer_device()) {
    terms.push_back("to " + setting.peer_device());
  }
  if (setting.has_ranks()) {
    terms.push_back(fmt::format("ranks={}", setting.ranks()));
  }
  if (setting.has_algorithm()) {
    terms.push_back("algorithm=" + setting.algorithm());
  }
  return trim(join(terms, " "));
}

SharedSetting SettingPool::share(pb::Setting setting) {
  SharedSetting& kept = by_key_[canonical_bytes(setting)];
  if (!kept) {
    kept = std::make_shared<const Comparable<pb::Setting>>(std::move(setting));
  }
  return kept;
}

}  // namespace fabricbench
