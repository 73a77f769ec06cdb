#include <fmt/format.h>

#include "common/text.h"
#include "engine/analysis/blame_wording.h"
#include "engine/analysis/fabric_steps.h"
#include "engine/analysis/standard.h"

namespace fabricbench {
namespace {

void judge_probe(const PathStandard& path, const Probe& probe, pb::Task& task) {
  const Standard standard{.reference = path.basis == RateBasis::link_speed
                                           ? pb::REFERENCE_SPEED_OF_LIGHT
                                           : pb::REFERENCE_PEERS,
                          .expected = *path.expected_gb_per_s,
                          .limit = *path.expected_gb_per_s * probe.fault_below,
                          .higher_is_better = true,
                          .basis = describe(path.basis)};
  const std::string metric = probe_rate_metric(task);
  // Of an imported run, only the largest size is judged.
  const pb::Point* only = task.has_source() ? largest_point(task) : nullptr;
  for (pb::Point& point : *task.mutable_points()) {
    const auto measured = lookup(point.metrics(), metric);
    if (measured && (only == nullptr || only == &point)) {
      *point.add_judgements() = judge(metric, *measured, standard);
    }
  }
}

}  // namespace

void judge_probes(Analysis& analysis, const Diagnosis& diagnosis) {
  size_t unjudged = 0;
  for (const Probe& probe : diagnosis.probes()) {
    if (probe.broken || probe.excused) {
      continue;
    }
    const PathStandard& standard = diagnosis.probe_set().standard_of(probe);
    if (!standard.expected_gb_per_s) {
      ++unjudged;
    } else if (probe.grade != Grade::unclear) {
      // Tasks count from 1, in order.
      judge_probe(standard, probe,
                  *analysis.run().mutable_tasks(static_cast<int>(probe.task->id()) - 1));
    }
  }
  if (unjudged > 0 && !diagnosis.rules().imported && !diagnosis.probe_set().lacks_bandwidth) {
    analysis.unmeasured_if_strict(
        fmt::format("the speed of {} was not judged: they ran within one host, or have no like "
                    "paths and no link speed",
                    count_of(unjudged, "probe")));
  }
}

}  // namespace fabricbench
