#pragma once

#include "kernels/load_test/openai.h"
#include "kernels/load_test/tally.h"

namespace fabricbench {

struct LoadTestStage {
  double duration_s = 0;
  // Poisson arrivals at this rate, whatever the server does. With `concurrency`, that many
  // requests are kept open instead.
  double rate_per_s = 0;
  std::optional<size_t> concurrency;
};

struct LoadTestSettings {
  pb::LoadTarget target;
  Lengths lengths;
  // For the whole reply, or in a stream for its first token.
  double objective_s = 0;
  double timeout_s = 0;
  // Requests beyond that wait in the generator.
  size_t most_connections = 0;
};

// A test's time is cut into this many equal slices, which show when it recovered from a spike.
inline constexpr size_t kLoadTestSlices = 300;

// Runs the stages without a pause between them, on this thread, and waits for every reply.
LoadTestRecord generate_requests(const LoadTestSettings& settings,
                                 const std::vector<LoadTestStage>& stages, std::uint64_t seed);

}  // namespace fabricbench
