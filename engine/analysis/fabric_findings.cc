#include "engine/analysis/fabric_findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/analysis/fabric_names.h"

namespace fabricbench {
namespace {

// Without a topology, a path may be this much slower again for being longer.
constexpr double kUnknownLengthAllowance = 0.15;
constexpr size_t kObservationsCited = 12;

// One blame's slow observations, and the words for them.
class Case {
 public:
  Case(const Diagnosis& diagnosis, const Blame& blame)
      : diagnosis_(diagnosis), layout_(diagnosis.layout()), blame_(blame) {
    for (const Hypothesis* hypothesis : blame.hypotheses) {
      contrary_ += hypothesis->contrary;
      for (const int index : hypothesis->support) {
        if (blame.by_load) {
          loads_.push_back(&diagnosis.loads()[index]);
        } else {
          probes_.push_back(&diagnosis.probes()[index]);
        }
      }
    }
  }

  const std::vector<const Probe*>& probes() const { return probes_; }
  size_t slow_count() const { return probes_.size() + loads_.size(); }
  bool is_dead() const { return blame_.share() == 0; }
  double fault_below() const {
    return blame_.by_load ? loads_.back()->fault_below : probes_.front()->fault_below;
  }

  bool is_intermittent() const {
    return std::ranges::all_of(blame_.hypotheses, &Hypothesis::intermittent) ||
           (!probes_.empty() && mostly(&Probe::unsteady));
  }

  // For a hypothesis that is not confirmed: it is what outliers look like, and every part that it
  // relied on has been measured as good more often than not.
  bool looks_like_chance() const {
    const bool lone_pair = blame_.part.kind == FabricPartKind::path && slow_count() == 1 &&
                           first().alternatives.empty();
    return !is_dead() && (lone_pair || static_cast<size_t>(contrary_) > slow_count());
  }

  // It may be no fault, but a longer path that no topology told of.
  bool may_be_distance() const {
    const bool by_place = blame_.part.kind == FabricPartKind::path ||
                          blame_.part.kind == FabricPartKind::boundary || is_intermittent();
    // So are all paths of a node that is alone on its switch.
    const bool alone = blame_.part.kind == FabricPartKind::port && blame_.on_all_rails &&
                       blame_.share() > kLongerPathFloor;
    return (by_place || alone) && !blame_.by_load && !diagnosis_.set().rules.imported &&
           probes_.front()->length == kNone && standard().reference == pb::REFERENCE_PEERS &&
           blame_.share() > fault_below() - kUnknownLengthAllowance;
  }

  // A busy node may have been using the links between the probes' nodes. That would not slow every
  // probe of one NIC, or of a whole rail.
  bool may_be_neighbours() const {
    const bool is_beyond_them =
        (blame_.part.kind == FabricPartKind::port || blame_.part.kind == FabricPartKind::rail) &&
        !std::ranges::all_of(blame_.hypotheses, &Hypothesis::intermittent);
    return !is_beyond_them &&
           mostly([](const Probe& probe) { return probe.neighbour.has_value(); });
  }

  // Its GPU's own copies were slow beside each partner's, so the NIC was starved.
  bool is_gpu_link() const {
    if (blame_.part.kind != FabricPartKind::port || blame_.on_all_rails) {
      return false;
    }
    std::vector<double> shares;
    for (const Probe* probe : probes_) {
      if (const auto share = host_rate_share(*probe)) {
        shares.push_back(*share);
      }
    }
    return shares.size() >= 2 && median(shares) < fault_below();
  }

  Part part() const {
    Part part = name_part(diagnosis_, named_part(), blame_.on_all_rails,
                          blame_.by_load || named_part() != blame_.part);
    if (is_gpu_link()) {
      const Probe& probe = *probes_.front();
      part.kind = pb::FINDING_KIND_GPU_LINK;
      part.name = part.nodes.front() + "/" +
                  probe.task->rank_details(probe.a == blame_.part.a ? 0 : 1).device();
    }
    return part;
  }

  std::vector<Part> alternatives() const {
    std::vector<FabricPart> rivals = first().alternatives;
    if (named_part() != blame_.part) {
      rivals.insert(rivals.begin(), blame_.part);
    }
    std::vector<Part> parts;
    parts.reserve(rivals.size() + 1);
    for (const FabricPart& rival : rivals) {
      parts.push_back(name_part(diagnosis_, rival, blame_.on_all_rails, blame_.by_load));
    }
    // With one rail, nothing tells a NIC from its node.
    if (layout_.rail_count() == 1 && part().kind == pb::FINDING_KIND_NIC) {
      parts.push_back(device_part(layout_.node(blame_.part.a).name(), "host"));
    }
    return parts;
  }

  std::pair<double, double> measured_and_expected_gb_per_s() const {
    std::vector<double> measured;
    std::vector<double> expected;
    for (const Probe* probe : probes_) {
      measured.push_back(probe->gb_per_s());
      expected.push_back(diagnosis_.set().standards[probe->standard].expected_gb_per_s.value_or(0));
    }
    for (const Load* load : loads_) {
      measured.push_back(load->carried_gb_per_s);
      expected.push_back(load->expected_gb_per_s.value_or(0));
    }
    return {median(measured), median(expected)};
  }

  std::string summary() const {
    std::string text = loss() + " " + extent();
    if (is_intermittent()) {
      text += contrary_ > 0 ? fmt::format("; intermittent: {} of {} were good", contrary_,
                                          contrary_ + slow_count())
                            : "; intermittent: it stalls within a measurement";
    }
    if (blame_.part.kind == FabricPartKind::software) {
      const Probe& probe = *probes_.front();
      text += fmt::format("; one side has {}, and the other {}",
                          describe_software(layout_.node(probe.a)),
                          describe_software(layout_.node(probe.b)));
    }
    if (is_gpu_link()) {
      text += "; the GPU's copies to and from its host are slow too";
    }
    return text + error_counters();
  }

  void cite(pb::Finding& finding) const {
    for (const Probe* probe :
         std::span(probes_).first(std::min(probes_.size(), kObservationsCited))) {
      add_evidence(describe_probe(*probe), probe->task->id(), finding);
    }
    for (const Load* load : std::span(loads_).first(std::min(loads_.size(), kObservationsCited))) {
      const auto rail = load->rail == kNone ? std::nullopt : std::optional(load->rail);
      add_evidence(
          fmt::format("round {}: {} between {} and {} carried {} GB/s", load->round,
                      count_of(load->flows.size(), "flow"), switch_name(layout_, load->a, rail),
                      switch_name(layout_, load->b, rail), format_number(load->carried_gb_per_s)),
          diagnosis_.probes()[load->flows.front()].task->id(), finding);
    }
  }

 private:
  const Hypothesis& first() const { return *blame_.hypotheses.front(); }
  const PathStandard& standard() const {
    return diagnosis_.set().standards[probes_.front()->standard];
  }

  template <typename Predicate>
  bool mostly(Predicate holds) const {
    return 2 * static_cast<size_t>(std::ranges::count_if(
                   probes_, [&](const Probe* probe) { return std::invoke(holds, *probe); })) >
           probes_.size();
  }

  // Two uplinks that nothing tells apart are named as the one link between their switches.
  FabricPart named_part() const {
    const FabricPart& part = blame_.part;
    for (const FabricPart& rival : first().alternatives) {
      if (part.kind == FabricPartKind::uplink && rival.kind == FabricPartKind::uplink &&
          layout_.switches()[rival.a].parent == layout_.switches()[part.a].parent) {
        return path_part(part.a, rival.a, part.rail);
      }
    }
    return part;
  }

  // The suspect GPU's rate to or from its host, over its partner's.
  std::optional<double> host_rate_share(const Probe& probe) const {
    std::map<std::pair<bool, bool>, double> rates;
    for (const pb::Point& point : probe.task->points()) {
      const auto sender = lookup(point.metrics(), "sender_host_gb_per_s");
      const auto receiver = lookup(point.metrics(), "receiver_host_gb_per_s");
      if (sender && receiver) {
        const bool suspect_sends =
            (point.params().at("direction").text() == "forward") == (probe.a == blame_.part.a);
        rates[{suspect_sends, true}] = *sender;
        rates[{!suspect_sends, false}] = *receiver;
      }
    }
    if (rates.size() < 4) {
      return std::nullopt;
    }
    return std::min(rates[{true, true}] / rates[{false, true}],
                    rates[{true, false}] / rates[{false, false}]);
  }

  std::string direction() const {
    if (blame_.part.kind != FabricPartKind::port) {
      return "";
    }
    const auto slower_when = [&](bool sending) {
      return mostly([&](const Probe& probe) {
        const bool forward = (probe.a == blame_.part.a) == sending;
        return (forward ? probe.forward_gb_per_s : probe.reverse_gb_per_s) <
               probe.fault_below * (forward ? probe.reverse_gb_per_s : probe.forward_gb_per_s);
      });
    };
    if (slower_when(true)) {
      return " when it sends";
    }
    return slower_when(false) ? " when it receives" : "";
  }

  std::string loss() const {
    if (is_dead()) {
      const bool wrong = mostly([](const Probe& probe) {
        return std::ranges::any_of(probe.task->points(), &pb::Point::wrong);
      });
      return wrong ? "delivers wrong data" : "hangs or fails";
    }
    if (!blame_.by_load && mostly(&Probe::late)) {
      const Probe& late = **std::ranges::find_if(probes_, &Probe::late);
      return fmt::format("has a latency of {} us, against {} on like paths,",
                         format_number(*late.latency_us),
                         format_number(*diagnosis_.set().standards[late.standard].latency_us));
    }
    const auto [measured, expected] = measured_and_expected_gb_per_s();
    const std::string figures =
        fmt::format("({} against {} GB/s)", format_number(measured), format_number(expected));
    if (blame_.by_load) {
      return fmt::format("under load carries {:.0f}% of what it should {}", 100 * blame_.share(),
                         figures);
    }
    const bool by_link = standard().reference == pb::REFERENCE_SPEED_OF_LIGHT;
    return fmt::format("gives {:.0f}% of {}{} {}", 100 * blame_.share(),
                       by_link ? "what the link's speed allows" : standard().basis, direction(),
                       figures);
  }

  std::string extent() const {
    if (blame_.by_load) {
      return "in " + count_of(loads_.size(), "test");
    }
    std::string text =
        "in " + count_of(probes_.size(), diagnosis_.set().rules.imported ? "run" : "probe");
    std::set<std::pair<int, int>> pairs;
    for (const Probe* probe : probes_) {
      pairs.insert(std::minmax(probe->a, probe->b));
    }
    if (blame_.part.kind == FabricPartKind::port) {
      text += " with " + count_of(pairs.size(), "different partner");
    } else if (blame_.part.kind != FabricPartKind::path) {
      text += " between " + count_of(pairs.size(), "different pair");
    }
    if (layout_.rail_count() > 1) {
      std::vector<std::string> rails;
      rails.reserve(blame_.hypotheses.size());
      for (const Hypothesis* hypothesis : blame_.hypotheses) {
        rails.push_back(std::to_string(hypothesis->part.rail));
      }
      text += fmt::format(", on rail{} {}", rails.size() > 1 ? "s" : "", join(rails, ", "));
    }
    const bool ends_cleared =
        std::ranges::count(first().alternatives, FabricPartKind::port, &FabricPart::kind) == 0;
    if (blame_.part.kind == FabricPartKind::path && ends_cleared) {
      text += ", while both nodes do better with other partners";
    }
    return text;
  }

  std::string error_counters() const {
    std::map<std::string, std::uint64_t> rises;
    for (const Probe* probe :
         blame_.part.kind == FabricPartKind::port ? probes_ : std::vector<const Probe*>{}) {
      for (const pb::PartTelemetry& part : probe->task->telemetry()) {
        for (const char* counter :
             {"symbol_error", "port_rcv_errors", "rx_crc_errors", "link_downed"}) {
          const bool own = part.node() == layout_.node(blame_.part.a).name();
          rises[counter] += own ? counter_rise(part, counter).value_or(0) : 0;
        }
      }
    }
    std::string text;
    for (const auto& [counter, rise] : rises) {
      text += rise > 0 ? fmt::format("; its {} rose by {}", counter, rise) : "";
    }
    return text;
  }

  std::string describe_probe(const Probe& probe) const {
    const pb::Task& task = *probe.task;
    const std::string title =
        task.has_source()
            ? fmt::format("{} on {}", task.benchmark(), compress_host_list(to_vector(task.nodes())))
            : fmt::format("round {}, {} with {}{}", task.round(), task.nodes(0), task.nodes(1),
                          layout_.rail_count() > 1 ? fmt::format(" on rail {}", probe.rail) : "");
    if (probe.broken) {
      return fmt::format("{}: {}: {}", title, name_of(task.status()), task.reason());
    }
    return task.has_source() ? fmt::format("{}: {} GB/s ({})", title,
                                           format_number(probe.gb_per_s()), task.source())
                             : fmt::format("{}: {} GB/s out, {} back", title,
                                           format_number(probe.forward_gb_per_s),
                                           format_number(probe.reverse_gb_per_s));
  }

  const Diagnosis& diagnosis_;
  const Layout& layout_;
  const Blame& blame_;
  std::vector<const Probe*> probes_;
  std::vector<const Load*> loads_;
  int contrary_ = 0;
};

void add_finding(Analysis& analysis, const Diagnosis& diagnosis, const Blame& blame,
                 const Case& seen) {
  const Part part = seen.part();
  Symptom symptom{.severity = seen.is_dead() ? pb::SEVERITY_FAIL : pb::SEVERITY_DEGRADED,
                  .summary = seen.summary(),
                  .action = fabric_action(blame, part.kind, diagnosis.set().rules.imported)};
  if (seen.may_be_distance()) {
    symptom.severity = pb::SEVERITY_INFO;
    symptom.action =
        "It may only be a longer path. Give a topology, so that like is compared with like.";
  }
  pb::Finding& finding = analysis.blame(part, symptom);
  if (!finding.has_reproduce()) {
    if (!seen.is_dead()) {
      const auto [measured, expected] = seen.measured_and_expected_gb_per_s();
      finding.set_measured_gb_per_s(measured);
      finding.set_expected_gb_per_s(expected);
    }
    for (const Part& rival : seen.alternatives()) {
      pb::Alternative& alternative = *finding.add_alternatives();
      alternative.set_kind(rival.kind);
      alternative.set_part(rival.name);
    }
    finding.set_intermittent(seen.is_intermittent());
    finding.set_reproduce(reproducing_command(diagnosis, blame, part));
  }
  seen.cite(finding);
  for (const Probe* probe : seen.probes()) {
    // Wrong data must fail the run, however the rest of the support ended.
    if (seen.is_dead() || std::ranges::none_of(probe->task->points(), &pb::Point::wrong)) {
      analysis.account_for(*probe->task);
    }
  }
}

}  // namespace

void report_blame(Analysis& analysis, const Diagnosis& diagnosis, const Blame& blame,
                  pb::Fabric& fabric) {
  const Case seen(diagnosis, blame);
  const bool serious = blame.share() < seen.fault_below();
  const std::string title = fmt::format("{} {}", name_of(seen.part().kind), seen.part().name);
  if (blame.is_confirmed() && serious && seen.may_be_neighbours()) {
    analysis.unmeasured(fmt::format("{} {}, but it may share a link with {}", title, seen.summary(),
                                    describe_disturbances(seen.probes())));
    return;
  }
  if (blame.is_confirmed() && blame.part.kind == FabricPartKind::boundary) {
    fabric.add_groups(compress_host_list(seen.part().nodes));
  }
  if (blame.is_confirmed() && serious) {
    add_finding(analysis, diagnosis, blame, seen);
    return;
  }
  if (blame.is_confirmed()) {
    analysis.note(fmt::format("{} {}, which is within the tolerance", title, seen.summary()));
  } else if (serious && !seen.may_be_distance() && !diagnosis.set().rules.imported &&
             (!seen.is_intermittent() || seen.slow_count() > 2)) {
    const std::string line =
        fmt::format("{} {}, but that could be neither confirmed nor cleared; try: {}", title,
                    seen.summary(), reproducing_command(diagnosis, blame, seen.part()));
    seen.looks_like_chance() ? analysis.note(line) : analysis.unmeasured(line);
  }
}

}  // namespace fabricbench
