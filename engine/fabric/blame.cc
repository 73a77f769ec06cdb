#include "engine/fabric/blame.h"

#include <algorithm>
#include <tuple>

#include <set>
#include "common/statistics.h"

namespace fabricbench {
namespace {

using Hypotheses = std::vector<const Hypothesis*>;

std::vector<double> shares_of(const Hypotheses& hypotheses) {
  std::vector<double> shares;
  std::ranges::transform(hypotheses, std::back_inserter(shares), &Hypothesis::share);
  return shares;
}

// Those at the part's common level, if there are enough of them to be one fault. A rail that does
// not show it may be hidden by a worse fault, but few may be plainly healthy.
Hypotheses common_to_rails(const Diagnosis& diagnosis, Hypotheses all, size_t rails) {
  const FabricPart part = all.front()->part;
  size_t hidden = 0;
  for (int rail = 0; rail < diagnosis.layout().rail_count(); ++rail) {
    const bool shown =
        std::ranges::any_of(all, [&](const auto* one) { return one->part.rail == rail; });
    const int leaf = part.kind == FabricPartKind::port ? diagnosis.layout().leaf(part.a) : part.a;
    const bool covered = diagnosis.suspicion({FabricPartKind::rail, 0, 0, rail}) != nullptr ||
                         diagnosis.suspicion({FabricPartKind::switches, leaf, 0, rail}) != nullptr;
    hidden += !shown && covered ? 1 : 0;
  }
  if (4 * (all.size() + hidden) < 3 * rails) {
    return {};
  }
  const double level = quantile(shares_of(all), 0.6);
  const double band = 1 - diagnosis.set().rules.tolerance;
  const size_t count = all.size();
  std::erase_if(all, [&](const Hypothesis* one) { return one->share < level * band; });
  return all.size() >= 2 && 2 * all.size() >= count ? all : Hypotheses{};
}

void gather(const Diagnosis& diagnosis, const std::vector<Hypothesis>& hypotheses, bool by_load,
            size_t rails, std::vector<Blame>& blames) {
  std::map<std::tuple<FabricPartKind, int, int>, Hypotheses> by_part;
  for (const Hypothesis& hypothesis : hypotheses) {
    by_part[{hypothesis.part.kind, hypothesis.part.a, hypothesis.part.b}].push_back(&hypothesis);
  }
  for (const auto& [key, all] : by_part) {
    const FabricPartKind kind = std::get<0>(key);
    // These have no name of their own for each rail.
    const bool one_name = kind == FabricPartKind::software || kind == FabricPartKind::boundary ||
                          (kind == FabricPartKind::path && !by_load);
    const Hypotheses common = one_name ? all : common_to_rails(diagnosis, all, rails);
    if (!common.empty()) {
      blames.push_back({.part = common.front()->part,
                        .hypotheses = common,
                        .on_all_rails = rails > 1 && (!one_name || common.size() == rails),
                        .by_load = by_load});
    }
    for (const Hypothesis* one : all) {
      if (std::ranges::count(common, one) == 0) {
        blames.push_back({.part = one->part,
                          .hypotheses = {one},
                          .on_all_rails = one->part.rail == kNone,
                          .by_load = by_load});
      }
    }
  }
}

}  // namespace

bool Blame::is_confirmed() const {
  // Rails may stall together, but hardly in two rounds.
  const auto repeated = std::ranges::count_if(hypotheses, [](const Hypothesis* one) {
    return one->support.size() > 1 && one->contrary == 0;
  });
  return repeated > 1 || std::ranges::any_of(hypotheses, &Hypothesis::confirmed);
}

double Blame::share() const { return median(shares_of(hypotheses)); }

std::vector<Blame> gather_blames(const Diagnosis& diagnosis, size_t rails_tested) {
  std::vector<Blame> blames;
  gather(diagnosis, diagnosis.of_probes().hypotheses, false, rails_tested, blames);
  gather(diagnosis, diagnosis.of_loads(), true, rails_tested, blames);
  // An uplink that all rails share, and that lacks capacity, also slows probes on some rails.
  std::set<int> overloaded;
  for (const Blame& blame : blames) {
    if (blame.part.kind == FabricPartKind::uplink && blame.on_all_rails && blame.by_load &&
        blame.is_confirmed()) {
      overloaded.insert(blame.part.a);
    }
  }
  std::erase_if(blames, [&](const Blame& blame) {
    const FabricPart& part = blame.part;
    const auto is_overloaded = [&](const FabricPart& link) {
      return link.kind == FabricPartKind::uplink && overloaded.contains(link.a);
    };
    std::vector<FabricPart> links = {part};
    if (part.kind == FabricPartKind::path && !blame.by_load) {
      diagnosis.list_parts(part.a, part.b, part.rail, links);
    }
    return !blame.on_all_rails && blame.share() > 0 && std::ranges::any_of(links, is_overloaded);
  });
  return blames;
}

}  // namespace fabricbench
