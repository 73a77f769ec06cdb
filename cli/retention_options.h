// The options that `controller` and `prune` share.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "controller/store/retention.h"

namespace fabricbench {

// Adds --keep-samples, --keep-results, --keep-runs and --keep-audit. Parsing throws bad_input for
// an age that deletes data and may well have been meant in another unit.
void add_retention_options(CLI::App& parser, RetentionPolicy& policy);

// Another name for --keep-samples.
CLI::Option* add_thinning_option(CLI::App& parser, const std::string& name, const std::string& help,
                                 RetentionPolicy& policy);

// "raw samples for 90 seconds, results for 14 days"
std::string describe_retention(const RetentionPolicy& policy);

}  // namespace fabricbench
