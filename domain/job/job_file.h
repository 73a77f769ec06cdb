#pragma once

#include <string>
#include <vector>

#include "domain/params.h"

namespace fabricbench {

std::vector<std::string> benchmark_names(const pb::Catalog& catalog);

// Reads a job (docs/jobs.md). Each override is KEY=VALUE, and applies to every benchmark that has
// the key. Throws bad_input, naming file, line and the nearest valid name.
pb::Job parse_job(const std::string& file_name, const std::string& yaml,
                  const std::vector<std::string>& overrides, const pb::Catalog& catalog);

}  // namespace fabricbench
