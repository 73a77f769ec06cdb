#pragma once

#include "controller/store/store.h"

namespace fabricbench {

// The run that a request asks for, without its nodes. `topology` serves unless the request has its
// own. It needs no state of the scheduler's, so a large job file holds up no other run.
pb::Run draft_run(const pb::SubmitRequest& request, const pb::Catalog& catalog,
                  const pb::Topology& topology, const fs::path& store);

// Throws bad_input if the run, on its nodes, would give more results than a controller can hold.
void require_bearable(const pb::Manifest& manifest, size_t rails);

}  // namespace fabricbench
