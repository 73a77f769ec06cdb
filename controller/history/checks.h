// The names of checks, and the figures by which one run of a check is stricter than another.
//
// A name is stored with each fault, so it must stay the same from release to release. It is worded
// so that an operator can read it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "domain/params.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

using Checks = std::set<std::string>;
// By the names that Strictness.metric has.
using Figures = std::map<std::string, double>;

// ---- Measurements ----

// The benchmark ended well.
std::string task_check(const pb::Task& task);
// One of its cases ended well, on any device.
std::string workload_check(const pb::Task& task, const Params& params);
// One case on one device met its limits.
std::string speed_check(const pb::Task& task, const pb::Point& point, const Params& params);
// It gave no wrong data.
std::string output_check(const pb::Task& task, const pb::Point& point, const Params& params);
std::string scaling_check(const pb::Task& task, const Params& params);
std::string probe_check(const pb::Task& task);
std::string drift_check(const std::string& part, const std::string& benchmark,
                        const std::string& metric);

// A probe's check without its rail, whose number may differ between runs. Others are unchanged.
std::string on_any_rail(const std::string& check);
bool is_probe_under_load(const std::string& check);

// ---- Conditions, without which no measurement counts ----

std::string telemetry_check(const std::string& part);
// When a GPU falls off the bus, the next one takes its number.
std::string gpu_count_check(int count);
// A rail is judged against the others.
std::string rail_count_check(size_t count);
// The inventory shows the part as it should be.
inline constexpr const char* kStateCheck = "the state of the part";

bool is_measurement(const std::string& check);
// Both came from one benchmark, or neither from any.
bool share_a_measurement(const Checks& a, const Checks& b);

// ---- Figures ----

namespace figure {
inline constexpr const char* kDuration = "duration_s";
inline constexpr const char* kTestedBytes = "tested_bytes";
inline constexpr const char* kCovered = "covered_percent";
inline constexpr const char* kIterations = "iterations";
inline constexpr const char* kBudget = "budget_s";
inline constexpr const char* kNodes = "node_count";
inline constexpr const char* kRanks = "rank_count";
inline constexpr const char* kBandwidth = "bandwidth_gb_per_s";
inline constexpr const char* kMessageSize = "size_bytes";
inline constexpr const char* kDirections = "direction_count";
inline constexpr const char* kTolerance = "tolerance_percent";
inline constexpr const char* kLinkSpeed = "link_gbit_per_s";
inline constexpr const char* kOversubscription = "oversubscription";
inline constexpr const char* kGpuDirect = "gpudirect";
inline constexpr const char* kBlindReadings = "unreadable_or_saturated_count";
}  // namespace figure

// The limit that a run held a metric to.
std::string floor_of(const std::string& metric);
std::string ceiling_of(const std::string& metric);

// The parameters that say what is tested, without those that say how much: a duration, and the
// share of memory that a memory test covers. A check is named by these, so that more effort passes
// it too.
Params without_effort(const Params& params, const pb::Point& point = {});

// The cases that the job gave the task, whether or not it came to them.
std::vector<pb::Case> cases_of(const pb::Run& run, const pb::Task& task);

// How a probe was set up: its tolerance, messages and directions, and the speed and
// oversubscription that it was judged by.
Figures probe_settings(const pb::Run& run, const pb::Task& probe);

// The counters and states that a part has, and that could not have shown a fault.
double blind_readings(const pb::HealthReading& reading);

size_t rails_probed(const pb::Run& run);

}  // namespace fabricbench
