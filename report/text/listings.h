#pragma once

#include <string>

#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

std::string render_nodes(const pb::NodeList& list);
std::string render_runs(const pb::RunList& list);
std::string render_history(const pb::NodeHistory& history, const pb::Catalog& catalog);
std::string render_audit(const pb::AuditLog& log);
std::string render_topology(const pb::Topology& topology);
std::string render_catalog(const pb::Catalog& catalog);
// Its parameters, with their defaults, and its metrics.
std::string render_benchmark(const pb::BenchmarkSpec& benchmark);

}  // namespace fabricbench
