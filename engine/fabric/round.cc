#include "engine/fabric/round.h"

#include <algorithm>
#include <set>

namespace fabricbench {
namespace {

// Probes that are not a load may use one NIC's worth of an uplink for every so many nodes beneath
// it. No fabric is oversubscribed further.
constexpr size_t kNodesPerQuietFlow = 16;
constexpr int kFullLoad = 1 << 20;
constexpr int kNodesPerQuietBlock = 16;
// With outliers as common as this, the order of names says nothing of the cabling.
constexpr double kDisorderlyOutlierRate = 0.15;

bool crosses_switches(const std::vector<FabricPart>& links) {
  return std::ranges::count(links, FabricPartKind::uplink, &FabricPart::kind) > 0;
}

}  // namespace

Round::Round(const Diagnosis& diagnosis, const RoundSetting& setting)
    : diagnosis_(diagnosis),
      screening_(setting.number <= kScreeningRounds || diagnosis.set().rules.exhaustive),
      uses_gpus_(setting.uses_gpus),
      rails_(setting.rails),
      usable_(layout().port_count()),
      taken_(layout().port_count()),
      uplink_recency_(setting.uplink_recency),
      random_((std::uint64_t{setting.seed} << 32U) + setting.number) {
  for (const int rail : rails_) {
    for (int node = 0; node < layout().node_count(); ++node) {
      const size_t port = layout().port_index(node, rail);
      usable_[port] = setting.available[node] && layout().port(node, rail) != nullptr &&
                      !layout().is_down(node, rail) && !diagnosis.set().unusable_ports[port];
    }
  }
  probed_.reserve(diagnosis.probes().size());
  for (const Probe& probe : diagnosis.probes()) {
    probed_.insert(path_part(probe.a, probe.b, probe.rail));
  }
}

bool Round::are_neighbours(int a, int b) const {
  return std::abs(a - b) <= 2 && diagnosis_.of_probes().outlier_rate < kDisorderlyOutlierRate;
}

void Round::list_shared_links(int a, int b, int rail, std::vector<FabricPart>& links) const {
  layout().list_parts(a, b, rail, links);
  std::erase_if(links, [](const FabricPart& part) { return part.kind != FabricPartKind::uplink; });
  if (layout().length(a, b) != kNone) {
    return;
  }
  if (!are_neighbours(a, b)) {
    links.push_back(uplink_part(kNone, rail));
  }
  // Even neighbours may be switches apart, and a retest must not be slowed by another.
  for (const int block :
       screening_ ? std::set<int>{} : std::set{a / kNodesPerQuietBlock, b / kNodesPerQuietBlock}) {
    links.push_back({FabricPartKind::boundary, block, 0, rail});
  }
}

bool Round::has_room(int a, int b, int rail) const {
  if (a == b || !is_free(a, rail) || !is_free(b, rail)) {
    return false;
  }
  std::vector<FabricPart> links;
  list_shared_links(a, b, rail, links);
  if (crosses_switches(links) &&
      crossings_ >= diagnosis_.set().rules.cross_switch_flows.value_or(SIZE_MAX)) {
    return false;
  }
  return std::ranges::all_of(links, [&](const FabricPart& link) {
    if (link.kind == FabricPartKind::boundary) {
      return !flows_.contains(link);
    }
    const size_t nodes =
        link.a == kNone ? layout().unplaced().size() / 2 : layout().switches()[link.a].cabled_nodes;
    return static_cast<size_t>(lookup(flows_, link).value_or(0)) <
           std::max<size_t>(1, nodes / kNodesPerQuietFlow);
  });
}

bool Round::try_add(int a, int b, int rail) {
  if (!has_room(a, b, rail)) {
    return false;
  }
  take({.a = a, .b = b, .rail = rail}, 1);
  return true;
}

void Round::add_under_load(int a, int b, int rail) {
  take({.a = a, .b = b, .rail = rail, .under_load = true}, kFullLoad);
}

void Round::take_port(int node, int rail) {
  for (const int other : rails_) {
    if (other == rail || (uses_gpus_ && layout().share_a_gpu(node, rail, other))) {
      taken_[layout().port_index(node, other)] = true;
    }
  }
}

void Round::take(const Pairing& pairing, int weight) {
  take_port(pairing.a, pairing.rail);
  take_port(pairing.b, pairing.rail);
  std::vector<FabricPart> links;
  list_shared_links(pairing.a, pairing.b, pairing.rail, links);
  for (const FabricPart& link : links) {
    flows_[link] = std::min(kFullLoad, flows_[link] + weight);
  }
  crossings_ += crosses_switches(links) ? 1 : 0;
  pairings_.push_back(pairing);
}

void shuffle_by_seed(std::vector<int>& values, std::uint64_t seed) {
  // std::shuffle differs between libraries.
  std::mt19937_64 random(seed);
  for (size_t i = values.size(); i > 1; --i) {
    std::swap(values[i - 1], values[random() % i]);
  }
}

}  // namespace fabricbench
