// What roofline, network, predict, catalog and cost share.
#pragma once

#include "cli/commands.h"

namespace fabricbench {

// --catalog FILE, which takes effect as it is parsed.
void add_catalog_option(CLI::App& parser);

// From the controller if one is named, or else from the store. Throws not_found, or bad_input if
// retention has dropped its results.
pb::Run fetch_measurements(const ClientOptions& options, const std::string& run);

}  // namespace fabricbench
