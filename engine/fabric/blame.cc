#include "engine/fabric/blame.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "common/statistics.h"
#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

using Hypotheses = std::vector<const Hypothesis*>;

std::vector<double> shares_of(const Hypotheses& hypotheses) {
  std::vector<double> shares;
  std::ranges::transform(hypotheses, std::back_inserter(shares), &Hypothesis::share);
  return shares;
}

// The rails on which the part does not show, but where a faulty rail or switch would hide it.
size_t count_hiding_rails(const Diagnosis& diagnosis, const Hypotheses& on_each_rail) {
  const FabricPart& part = on_each_rail.front()->part;
  const int group = part.kind == FabricPartKind::port ? diagnosis.map().leaf(part.a) : part.a;
  size_t hiding = 0;
  for (int rail = 0; rail < diagnosis.map().rail_count(); ++rail) {
    const bool shows =
        std::ranges::any_of(on_each_rail, [&](const auto* one) { return one->part.rail == rail; });
    if (!shows && (diagnosis.suspicion(rail_part(rail)) != nullptr ||
                   diagnosis.suspicion(switch_part(group, rail)) != nullptr)) {
      ++hiding;
    }
  }
  return hiding;
}

// Of the hypotheses about one part, those that make up one fault of the part as a whole. There are
// none unless it is slow on most rails, and at one level on at least half of those.
Hypotheses fault_of_whole_part(const Diagnosis& diagnosis, const Hypotheses& on_each_rail,
                               size_t rails_tested) {
  const size_t not_healthy = on_each_rail.size() + count_hiding_rails(diagnosis, on_each_rail);
  if (100 * not_healthy < tuning::kWholePartPercentOfRails * rails_tested) {
    return {};
  }
  const double level = quantile(shares_of(on_each_rail), tuning::kWholePartLevelQuantile);
  const double lowest_alike = level * (1 - diagnosis.rules().tolerance);
  Hypotheses alike = on_each_rail;
  std::erase_if(alike, [&](const Hypothesis* one) { return one->share < lowest_alike; });
  if (alike.size() < 2 || 2 * alike.size() < on_each_rail.size()) {
    return {};
  }
  return alike;
}

// If not, the part is one finding however few rails show it, since two would bear the same name.
bool has_a_name_for_each_rail(FabricPartKind kind, ShownBy shown_by) {
  switch (kind) {
    case FabricPartKind::software:
    case FabricPartKind::boundary:
      return false;
    case FabricPartKind::path:
      return shown_by == ShownBy::loads;
    case FabricPartKind::port:
    case FabricPartKind::uplink:
    case FabricPartKind::switch_group:
    case FabricPartKind::rail:
      break;
  }
  return true;
}

void add_blames(const Diagnosis& diagnosis, ShownBy shown_by, size_t rails_tested,
                std::vector<Blame>& blames) {
  const std::vector<Hypothesis>& hypotheses = shown_by == ShownBy::probes
                                                  ? diagnosis.explanation().hypotheses
                                                  : diagnosis.load_hypotheses();
  std::map<std::tuple<FabricPartKind, int, int>, Hypotheses> by_part;
  for (const Hypothesis& hypothesis : hypotheses) {
    by_part[{hypothesis.part.kind, hypothesis.part.a, hypothesis.part.b}].push_back(&hypothesis);
  }
  for (const auto& [key, on_each_rail] : by_part) {
    const FabricPart& part = on_each_rail.front()->part;
    if (!has_a_name_for_each_rail(part.kind, shown_by)) {
      blames.push_back({.part = part,
                        .hypotheses = on_each_rail,
                        .on_all_rails = rails_tested > 1 && on_each_rail.size() == rails_tested,
                        .shown_by = shown_by});
      continue;
    }
    const Hypotheses whole = fault_of_whole_part(diagnosis, on_each_rail, rails_tested);
    if (!whole.empty()) {
      blames.push_back({.part = whole.front()->part,
                        .hypotheses = whole,
                        .on_all_rails = rails_tested > 1,
                        .shown_by = shown_by});
    }
    for (const Hypothesis* one : on_each_rail) {
      if (std::ranges::count(whole, one) == 0) {
        blames.push_back({.part = one->part,
                          .hypotheses = {one},
                          .on_all_rails = one->part.rail == kNone,
                          .shown_by = shown_by});
      }
    }
  }
}

// An uplink that lacks capacity on all rails also slows lone probes on some of them. That is the
// same fault, and gets no blame of its own.
void drop_echoes_of_narrow_uplinks(const Diagnosis& diagnosis, std::vector<Blame>& blames) {
  std::set<int> narrow;
  for (const Blame& blame : blames) {
    if (blame.part.kind == FabricPartKind::uplink && blame.on_all_rails &&
        blame.shown_by == ShownBy::loads && blame.is_confirmed()) {
      narrow.insert(blame.part.a);
    }
  }
  const auto is_narrow = [&](const FabricPart& link) {
    return link.kind == FabricPartKind::uplink && narrow.contains(link.a);
  };
  std::erase_if(blames, [&](const Blame& blame) {
    const FabricPart& part = blame.part;
    std::vector<FabricPart> links = {part};
    if (part.kind == FabricPartKind::path && blame.shown_by == ShownBy::probes) {
      diagnosis.map().list_uplinks(part.a, part.b, part.rail, links);
    }
    return !blame.on_all_rails && blame.share() > 0 && std::ranges::any_of(links, is_narrow);
  });
}

}  // namespace

bool Blame::is_confirmed() const {
  // One stall of a node can slow all of its rails at once. So rails that are not confirmed alone
  // bear each other out only if each was slow more than once, and never good.
  const auto slow_every_time = std::ranges::count_if(hypotheses, [](const Hypothesis* one) {
    return one->support.size() > 1 && one->contrary == 0;
  });
  return slow_every_time > 1 || std::ranges::any_of(hypotheses, &Hypothesis::confirmed);
}

double Blame::share() const { return median(shares_of(hypotheses)); }

std::vector<Blame> gather_blames(const Diagnosis& diagnosis, size_t rails_tested) {
  std::vector<Blame> blames;
  add_blames(diagnosis, ShownBy::probes, rails_tested, blames);
  add_blames(diagnosis, ShownBy::loads, rails_tested, blames);
  drop_echoes_of_narrow_uplinks(diagnosis, blames);
  return blames;
}

}  // namespace fabricbench
