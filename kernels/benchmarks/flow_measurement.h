// How the sender of a probe over verbs or TCP measures one flow, or sweeps many labels.
#pragma once

#include <vector>

#include "kernels/harness/benchmark.h"
#include "kernels/transports/flows/flow_transport.h"

namespace fabricbench {

struct MeasuredFlow {
  pb::FlowResult result;
  std::vector<RateSample> samples;
};

// Passes the round's gate once, just before it sends.
MeasuredFlow measure_flow(Context& context, FlowTransport& transport, const pb::Flow& flow);

// One result for each label. It too passes the gate once.
std::vector<MeasuredFlow> sweep_labels(Context& context, FlowTransport& transport,
                                       const pb::Flow& flow);
// The share of a sweep's labels that were dead, lossy, or slower than the rest.
double percent_suffering(const std::vector<MeasuredFlow>& sweep, const pb::Controls& controls);

}  // namespace fabricbench
