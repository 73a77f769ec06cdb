// The numbers by which one run of a check is stricter, or went better, than another.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "domain/params.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

struct Figure {
  // NOLINTNEXTLINE(google-explicit-constructor, hicpp-explicit-conversions): most have no name.
  Figure(pb::FigureKind figure_kind, std::string figure_name = {})
      : kind(figure_kind), name(std::move(figure_name)) {}

  pb::FigureKind kind;
  // Of the metric or parameter, for the kinds that have one.
  std::string name;

  bool operator==(const Figure&) const = default;
  std::strong_ordering operator<=>(const Figure&) const = default;
};

using Figures = std::map<Figure, double>;

inline Figure value_of(const std::string& metric) { return {pb::FIGURE_KIND_METRIC, metric}; }
// The limits that a run held a metric to.
inline Figure floor_of(const std::string& metric) { return {pb::FIGURE_KIND_METRIC_FLOOR, metric}; }
inline Figure ceiling_of(const std::string& metric) {
  return {pb::FIGURE_KIND_METRIC_CEILING, metric};
}
Figure duration_figure();
// Through a cable, in its direction that has fewer.
inline Figure good_flows_figure() { return value_of("good_flows"); }

// "tolerance_percent", or "the minimum for tflops".
std::string describe(const Figure& figure);

// The parameters that say what is tested, without those that say how much. A check has only these,
// so that more effort passes it too.
Params without_effort(const Params& params);
// A result also says how much it covered, so the parameters that ask for that are left out as well.
Params without_effort(const pb::Point& point, const pb::BenchmarkSpec& benchmark);

// The cases that the job gave the task, whether or not it came to them.
std::vector<pb::Case> cases_of(const pb::Run& run, const pb::Task& task);

// How a probe was set up: its tolerance, messages and directions, and the speed and
// oversubscription that it was judged by.
Figures probe_settings(const pb::Run& run, const pb::Task& probe);

// How many of a part's counters and states could not have shown a fault, being unreadable or
// saturated.
double blind_readings(const pb::HealthReading& reading);

std::uint32_t rails_probed(const pb::Run& run);

}  // namespace fabricbench
