#include "engine/routes/occupancy.h"

#include <algorithm>

namespace fabricbench {

Occupancy::Occupancy(const RouteGraph& graph)
    : graph_(graph), flows_by_link_(graph.links().size()), sides_(2 * graph.switches().size()) {}

void Occupancy::add(std::span<const int> route) {
  for (const int number : route) {
    const Link& link = graph_.links()[number];
    Side& side = sides_[side_of(link)];
    ++side.flows;
    if (link.is_vague) {
      ++side.vague_flows;
    } else if (flows_by_link_[number] < UINT8_MAX) {
      ++flows_by_link_[number];
    }
  }
}

int Occupancy::rivals(std::span<const int> route) const {
  int most = 0;
  for (const int number : route) {
    const Link& link = graph_.links()[number];
    const Side& side = sides_[side_of(link)];
    most = std::max(most, link.is_vague ? side.flows : flows_by_link_[number] + side.vague_flows);
  }
  return most;
}

}  // namespace fabricbench
