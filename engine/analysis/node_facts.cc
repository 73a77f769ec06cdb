#include "engine/analysis/node_facts.h"

#include <fmt/format.h>

#include <set>

#include "common/text.h"
#include "domain/device_name.h"
#include "engine/fabric/rail_matching.h"

namespace fabricbench {

NodeFacts shared_facts(const pb::Inventory& inventory) {
  NodeFacts facts = sorted(inventory.versions());
  facts.merge(sorted(inventory.settings()));
  facts.merge(sorted(inventory.environment()));
  facts.erase("CUDA_VISIBLE_DEVICES");
  std::map<std::string, std::set<std::string>> values;
  for (const pb::Gpu& gpu : inventory.gpus()) {
    if (gpu.has_firmware()) {
      values["GPU firmware"].insert(gpu.firmware());
    }
    if (gpu.has_power_limit_w()) {
      values["GPU power limit"].insert(fmt::format("{:.0f} W", gpu.power_limit_w()));
    }
  }
  for (const pb::Nic& nic : inventory.nics()) {
    if (nic.has_firmware() && !is_left_out(inventory, nic)) {
      values["NIC firmware"].insert(nic.firmware());
    }
  }
  for (const auto& [name, distinct] : values) {
    facts[name] = join(to_vector(distinct), " and ");
  }
  return facts;
}

NodeFacts all_facts(const pb::Inventory& inventory) {
  NodeFacts facts = shared_facts(inventory);
  facts["the backend"] = name_of(inventory.backend());
  facts["the CPU"] =
      fmt::format("{} with {}", inventory.cpu().model(), count_of(inventory.cpu().cores(), "core"));
  facts["the interface list"] = join(to_vector(inventory.interfaces()), ",");
  for (const pb::Gpu& gpu : inventory.gpus()) {
    facts[device_name(gpu)] = gpu.model() + " " + gpu.uuid();
  }
  for (const pb::Nic& nic : inventory.nics()) {
    if (nic.has_speed_gbit_per_s()) {
      facts[nic.name()] = fmt::format("{} at {} Gbit/s", nic.address(), nic.speed_gbit_per_s());
    }
  }
  return facts;
}

std::string fact_or_unset(const NodeFacts& facts, const std::string& name) {
  const std::string value = lookup(facts, name).value_or("");
  return value.empty() ? "unset" : value;
}

}  // namespace fabricbench
