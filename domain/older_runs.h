// Brings what older releases wrote up to date, so that no other code has to know of them.
//
// Those releases knew some benchmarks by name, and so their catalogs lack declarations that are
// needed now. Their workers named each phase without giving its kind. Each function here leaves
// alone what is complete, so it may be applied to anything that comes from a store or a peer.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/names.h"

namespace fabricbench {

// BenchmarkSpec.revision of what this release declares.
inline constexpr std::uint32_t kDeclarationRevision = 1;

void complete_older_catalog(pb::Catalog& catalog);
// The kinds of its ranks' phases.
void complete_older_task(pb::Task& task);
// Its manifest's catalog, and all of its tasks.
void complete_older_run(pb::Run& run);

pb::PhaseKind kind_of_older_phase(std::string_view name);

}  // namespace fabricbench
