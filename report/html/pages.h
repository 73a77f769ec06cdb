// The report and the dashboard: each is one document that holds its data, scripts and styles.
#pragma once

#include <optional>
#include <string>

#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

enum class PageHome : std::uint8_t { file, dashboard };

std::string report_page(const pb::Run& run, PageHome home);

struct Overview {
  std::vector<pb::Node> nodes;
  pb::FleetHealth health;
  pb::RunList runs;
  pb::ScheduleList schedules;
  // Of the runs that have not ended.
  std::vector<pb::RunProgress> progress;
};

std::string overview_page(const Overview& overview);
// What that page fetches to keep itself fresh.
std::string overview_json(const Overview& overview);

std::string node_page(const pb::NodeHistory& history, const std::optional<pb::Node>& node);

}  // namespace fabricbench
