#pragma once

namespace fabricbench {

// gRPC's own log repeats, less clearly, what the statuses say. GRPC_VERBOSITY brings it back.
void silence_grpc_log();

}  // namespace fabricbench
