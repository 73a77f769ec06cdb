#pragma once

#include <map>
#include <string>

#include "domain/params.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// The job files that are built in, by name.
const std::map<std::string, std::string>& built_in_suites();

// The job that a request for a suite, a benchmark or a file describes. Throws bad_input.
pb::Job resolve_job(const pb::SubmitRequest& request, const pb::Catalog& catalog);
// Lays the request's nodes, priority, strictness and seed over a job's own.
void apply_request_options(const pb::SubmitRequest& request, pb::Job& job);

}  // namespace fabricbench
