#include "tools/simulate/wiring.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace fabricbench {
namespace {

constexpr int kPortsOfACore = 64;

// Each cable is a /30 from 10.128.0.0 on, and each leaf's hosts a /22 from 100.64.0.0 on.
constexpr std::uint32_t kFirstCableSubnet = 0x0a800000;
constexpr std::uint32_t kFirstLeafSubnet = 0x64400000;
constexpr std::uint32_t kLeafSubnetSize = 1024;
constexpr std::uint32_t kFirstSwitchAddress = 0x0a000001;

std::string dotted(std::uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address / 0x1000000, address / 0x10000 % 256,
                     address / 0x100 % 256, address % 256);
}

// The finaliser of MurmurHash3.
std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 33U)) * 0xff51afd7ed558ccd;
  value = (value ^ (value >> 33U)) * 0xc4ceb9fe1a85ec53;
  return value ^ (value >> 33U);
}

int ports_of_leaf(const Scenario& scenario) {
  return scenario.nodes_per_leaf * (scenario.rail_optimised ? 1 : scenario.rails);
}

}  // namespace

bool Wiring::is_within_limits(const Scenario& scenario) {
  return ports_of_leaf(scenario) <= kMostLeafPorts &&
         scenario.nodes * scenario.rails <= kMostPorts &&
         std::int64_t{scenario.nodes} * scenario.rails * scenario.parallel_cables <=
             kMostCables * 4 &&
         scenario.leaves_per_pod * scenario.parallel_cables <= kMostLeafPorts &&
         Wiring(scenario).cable_count() <= kMostCables;
}

Wiring::Wiring(const Scenario& scenario)
    : scenario_(scenario),
      has_cores_(scenario.top_level() == 2),
      leaves_(scenario.switch_count(0)),
      pods_(has_cores_ ? scenario.switch_count(1) : 1),
      spines_in_pod_(std::max(
          1, static_cast<int>(std::lround(ports_of_leaf(scenario) / scenario.oversubscription /
                                          scenario.parallel_cables)))) {
  while (
      has_cores_ && cores_in_group_ < uplinks(1) &&
      (uplinks(1) % cores_in_group_ != 0 || uplinks(1) * pods_ > kPortsOfACore * cores_in_group_)) {
    ++cores_in_group_;
  }
  cables_in_plane_ = (leaves_ * uplinks(0)) + (switch_count(1) * uplinks(1));
}

int Wiring::switch_count(int level) const {
  if (level > scenario_.top_level()) {
    return 0;
  }
  return std::array{leaves_, pods_ * spines_in_pod_, spines_in_pod_ * cores_in_group_}.at(level);
}

int Wiring::uplinks(int level) const {
  if (level >= scenario_.top_level()) {
    return 0;
  }
  return scenario_.parallel_cables * (level == 0 ? spines_in_pod_ : scenario_.leaves_per_pod);
}

SwitchPlace Wiring::upper_end(const SimulatedCable& cable) const {
  if (cable.lower.level == 0) {
    return {1, (pod_of(cable.lower.index) * spines_in_pod_) + (cable.uplink % spines_in_pod_)};
  }
  return {
      2, (cable.lower.index % spines_in_pod_ * cores_in_group_) + (cable.uplink % cores_in_group_)};
}

int Wiring::number_of(const SimulatedCable& cable) const {
  const int level = cable.lower.level;
  return (cable.plane * cables_in_plane_) + (level == 0 ? 0 : leaves_ * uplinks(0)) +
         (cable.lower.index * uplinks(level)) + cable.uplink;
}

SimulatedCable Wiring::cable(int number) const {
  int rest = number % cables_in_plane_;
  const int level = rest < leaves_ * uplinks(0) ? 0 : 1;
  rest -= level * leaves_ * uplinks(0);
  return {.plane = number / cables_in_plane_,
          .lower = {level, rest / uplinks(level)},
          .uplink = rest % uplinks(level)};
}

int Wiring::number_of(int plane, const SwitchPlace& place) const {
  int number = plane * (switch_count(0) + switch_count(1) + switch_count(2));
  for (int level = 0; level < place.level; ++level) {
    number += switch_count(level);
  }
  return number + place.index;
}

Way Wiring::way(const Flow& flow, std::uint64_t entropy) const {
  const SwitchPlace from = leaf_of(flow.from);
  const SwitchPlace to = leaf_of(flow.to);
  if (from == to) {
    return {};
  }
  // Routing by destination deals the ports of a leaf out over the cables in turn.
  std::uint64_t choices = scenario_.rail_optimised
                              ? flow.to
                              : (std::uint64_t{1} * flow.to * scenario_.rails) + flow.rail;
  if (scenario_.routing != Routing::by_destination) {
    choices = mix(mix(mix(mix(entropy) + flow.from) + flow.to) + flow.rail);
  }
  const std::uint64_t destination = choices;
  const bool is_static = scenario_.routing == Routing::by_destination;
  const auto choose = [&](int count) {
    const auto choice = static_cast<int>(choices % count);
    choices /= count;
    return choice;
  };
  const int plane = plane_of(flow.rail);
  const int first = choose(uplinks(0));
  const int spine = first % spines_in_pod_;
  Way way = {{.cable = {plane, from, first}, .is_upward = true}};
  if (pod_of(from.index) != pod_of(to.index)) {
    // So does each spine, with the ports that it was dealt.
    const int second = is_static ? static_cast<int>(destination / spines_in_pod_ % uplinks(1))
                                 : choose(uplinks(1));
    const int back = is_static ? second
                               : (second % cores_in_group_) +
                                     (cores_in_group_ * choose(uplinks(1) / cores_in_group_));
    way.push_back({.cable = {plane, upper_end(way.front().cable), second}, .is_upward = true});
    way.push_back({.cable = {plane, {1, (pod_of(to.index) * spines_in_pod_) + spine}, back}});
  }
  const int last = is_static ? first : spine + (spines_in_pod_ * choose(scenario_.parallel_cables));
  way.push_back({.cable = {plane, to, last}});
  return way;
}

std::string Wiring::name_in_plane(const SwitchPlace& place) {
  return fmt::format("{}{}", std::array{"leaf", "spine", "core"}.at(place.level), place.index + 1);
}

std::string Wiring::name(int plane, const SwitchPlace& place) const {
  return name_in_plane(place) + (planes() > 1 ? fmt::format("-r{}", plane) : "");
}

std::string Wiring::host_address(int node, int rail) const {
  const int leaf = (plane_of(rail) * leaves_) + leaf_of(node).index;
  const int host = (node % scenario_.nodes_per_leaf) +
                   (scenario_.rail_optimised ? 0 : rail * scenario_.nodes_per_leaf);
  return dotted(kFirstLeafSubnet + (leaf * kLeafSubnetSize) + host + 2) + "/22";
}

std::string Wiring::gateway_address(int plane, const SwitchPlace& leaf) const {
  return dotted(kFirstLeafSubnet + (((plane * leaves_) + leaf.index) * kLeafSubnetSize) + 1);
}

std::string Wiring::switch_address(int plane, const SwitchPlace& place) const {
  return dotted(kFirstSwitchAddress + number_of(plane, place));
}

std::string Wiring::far_address(const Crossing& crossing) const {
  return dotted(kFirstCableSubnet + (4 * number_of(crossing.cable)) + (crossing.is_upward ? 2 : 1));
}

pb::Cable Wiring::describe(const SimulatedCable& cable) const {
  const bool from_leaf = cable.lower.level == 0;
  const int siblings = from_leaf ? spines_in_pod_ : cores_in_group_;
  const int child = from_leaf
                        ? cable.lower.index - (pod_of(cable.lower.index) * scenario_.leaves_per_pod)
                        : cable.lower.index / spines_in_pod_;
  const int downlink =
      (child * (uplinks(cable.lower.level) / siblings)) + (cable.uplink / siblings);
  pb::Cable described;
  for (const bool is_upper : {false, true}) {
    const Crossing toward{.cable = cable, .is_upward = is_upper};
    pb::CableEnd& end = *described.add_ends();
    end.set_device(name(cable.plane, far_end(toward)));
    end.set_port(is_upper ? fmt::format("down{}", downlink + 1)
                          : fmt::format("up{}", cable.uplink + 1));
    end.set_address(scenario_.trace_answer == TraceAnswer::one_address
                        ? switch_address(cable.plane, far_end(toward))
                        : far_address(toward));
  }
  return described;
}

}  // namespace fabricbench
