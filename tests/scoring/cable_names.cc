#include "tests/scoring/cable_names.h"

#include <set>

#include "common/text.h"

namespace fabricbench {
namespace {

SimulatedCable cable_of(const Wiring& wiring, const PlantedFault& fault) {
  return {.plane = wiring.plane_of(fault.rail.value_or(0)),
          .lower = fault.place,
          .uplink = fault.uplink};
}

std::set<std::string> names_of_switch(const Scenario& scenario, int plane,
                                      const SwitchPlace& place) {
  const Wiring wiring(scenario);
  std::set<std::string> names = {wiring.name(plane, place), wiring.switch_address(plane, place)};
  if (place.level == 0) {
    const std::string in_tree = scenario.switch_name(place);
    names.insert({wiring.gateway_address(plane, place),
                  wiring.planes() > 1 ? in_tree + "/" + Scenario::rail_name(plane) : in_tree});
  }
  for (int number = 0; number < wiring.cable_count(); ++number) {
    for (const bool is_upward : {false, true}) {
      const Crossing crossing{.cable = wiring.cable(number), .is_upward = is_upward};
      if (crossing.cable.plane == plane && wiring.far_end(crossing) == place) {
        names.insert(wiring.far_address(crossing));
      }
    }
  }
  return names;
}

}  // namespace

bool names_planted_fault(const Scenario& scenario, const PlantedFault& fault, pb::FindingKind kind,
                         const std::string& part) {
  const Wiring wiring(scenario);
  const SimulatedCable cable = cable_of(wiring, fault);
  if (kind != fault.kind) {
    return false;
  }
  if (kind == pb::FINDING_KIND_SWITCH) {
    return names_of_switch(scenario, cable.plane, fault.place).contains(part);
  }
  const std::vector<std::string> ends = split(part, " - ");
  const pb::Cable planted = wiring.describe(cable);
  const pb::CableEnd& lower = planted.ends(0);
  const std::string address = wiring.far_address({.cable = cable, .is_upward = false});
  if (ends[0] == lower.device() + ":" + lower.port() || ends[0] == address ||
      ends[0].ends_with(":" + address)) {
    return true;
  }
  // The two switches name the cable only if it is the only one between them.
  const SwitchPlace upper = wiring.upper_end(cable);
  int between = 0;
  for (int uplink = 0; uplink < wiring.uplinks(cable.lower.level); ++uplink) {
    between += wiring.upper_end({cable.plane, cable.lower, uplink}) == upper ? 1 : 0;
  }
  return between == 1 && names_of_switch(scenario, cable.plane, cable.lower).contains(ends[0]) &&
         names_of_switch(scenario, cable.plane, upper).contains(ends[1]);
}

std::string name_among_cables(const Scenario& scenario, const PlantedFault& fault) {
  const Wiring wiring(scenario);
  const SimulatedCable cable = cable_of(wiring, fault);
  if (fault.kind == pb::FINDING_KIND_SWITCH) {
    return wiring.name(cable.plane, fault.place);
  }
  const pb::Cable planted = wiring.describe(cable);
  return planted.ends(0).device() + ":" + planted.ends(0).port() + " - " +
         planted.ends(1).device() + ":" + planted.ends(1).port();
}

}  // namespace fabricbench
