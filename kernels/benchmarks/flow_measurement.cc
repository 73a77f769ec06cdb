#include "kernels/benchmarks/flow_measurement.h"

#include <algorithm>
#include <random>

#include "common/statistics.h"
#include "domain/blame_tuning.h"

namespace fabricbench {
namespace {

// A full link drops packets of its own, so losses are counted at this share of the flow's rate.
constexpr double kLossRateShare = 0.5;
// They are counted for this share of the time that the rate was measured for.
constexpr double kLossTimeShare = 0.45;
// A label of a sweep sends few packets, so this many losses earn it a longer count.
constexpr std::uint32_t kLossesToRepeat = 2;
// The rate of a sweep's healthy labels is this quantile of them all.
constexpr double kHealthyLabelQuantile = 0.8;
// Two labels that collided meet again in a repeat with a chance of one in this many, at most.
constexpr size_t kFewestRepeatSlots = 6;

MeasuredFlow stream_on(FlowSender& sender, std::uint32_t label, double duration_s) {
  MeasuredFlow flow{.samples = sender.stream(duration_s)};
  flow.result.set_label(label);
  flow.result.set_gb_per_s(median_gb_per_s(flow.samples));
  flow.result.set_mean_gb_per_s(mean_gb_per_s(flow.samples));
  return flow;
}

void count_losses(FlowSender& sender, double duration_s, pb::FlowResult& result) {
  if (is_dead(result)) {
    return;
  }
  const PacketCount count =
      sender.count_losses(kLossRateShare * result.mean_gb_per_s(), kLossTimeShare * duration_s);
  if (count.sent > 0) {
    result.set_packets_sent(count.sent);
    result.set_packets_lost(count.lost);
  }
}

double healthy_gb_per_s(const std::vector<MeasuredFlow>& sweep) {
  std::vector<double> rates;
  rates.reserve(sweep.size());
  for (const MeasuredFlow& flow : sweep) {
    rates.push_back(standing_gb_per_s(flow.result));
  }
  return quantile(rates, kHealthyLabelQuantile);
}

double suspect_gb_per_s(const std::vector<MeasuredFlow>& sweep, const pb::Controls& controls) {
  return healthy_gb_per_s(sweep) *
         (1 - (tuning::kSuspectShareOfTolerance * controls.tolerance_percent() / 100));
}

// Another probe's flow may have hashed onto the same cable. Each label is repeated at a random
// time, so a collision goes away while a bad cable stays. The best reading stands.
void repeat_suffering_labels(FlowTransport& transport, const pb::Controls& controls, double slice_s,
                             std::mt19937_64& random, std::vector<MeasuredFlow>& sweep) {
  const double suspect_below = suspect_gb_per_s(sweep, controls);
  std::vector<MeasuredFlow*> slots;
  for (MeasuredFlow& flow : sweep) {
    if (!is_dead(flow.result) && (standing_gb_per_s(flow.result) < suspect_below ||
                                  flow.result.packets_lost() >= kLossesToRepeat)) {
      slots.push_back(&flow);
    }
  }
  slots.resize(slots.empty() ? 0 : std::max(slots.size(), kFewestRepeatSlots));
  std::ranges::shuffle(slots, random);
  while (!slots.empty() && slots.back() == nullptr) {
    slots.pop_back();
  }
  for (MeasuredFlow* flow : slots) {
    if (flow == nullptr) {
      sleep_for(from_seconds(slice_s));
      continue;
    }
    const auto sender = transport.open(flow->result.label(), 1);
    if (standing_gb_per_s(flow->result) < suspect_below) {
      MeasuredFlow again = stream_on(*sender, flow->result.label(), slice_s);
      if (standing_gb_per_s(again.result) > standing_gb_per_s(flow->result)) {
        flow->samples = std::move(again.samples);
        flow->result.set_gb_per_s(again.result.gb_per_s());
        flow->result.set_mean_gb_per_s(again.result.mean_gb_per_s());
      }
    }
    if (flow->result.packets_lost() >= kLossesToRepeat) {
      count_losses(*sender, controls.budget_s(), flow->result);
    }
  }
}

}  // namespace

MeasuredFlow measure_flow(Context& context, FlowTransport& transport, const pb::Flow& flow) {
  const double budget_s = context.task().controls().budget_s();
  const auto sender = transport.open(flow.label(), flow.labels());
  context.wait_for_round();
  MeasuredFlow measured = stream_on(*sender, flow.label(), budget_s);
  if (!context.task().flow_plan().under_load()) {
    count_losses(*sender, budget_s, measured.result);
  }
  return measured;
}

std::vector<MeasuredFlow> sweep_labels(Context& context, FlowTransport& transport,
                                       const pb::Flow& flow) {
  const pb::Controls& controls = context.task().controls();
  const double slice_s = sweep_slice_s(controls, flow.labels());
  context.wait_for_round();
  std::vector<MeasuredFlow> sweep;
  for (std::uint32_t label = flow.label(); label < flow.label() + flow.labels(); ++label) {
    const auto sender = transport.open(label, 1);
    sweep.push_back(stream_on(*sender, label, slice_s));
    count_losses(*sender, slice_s, sweep.back().result);
  }
  std::mt19937_64 random(context.seed(flow.label()));
  for (int repeat = 0; repeat < kSweepRepeats; ++repeat) {
    repeat_suffering_labels(transport, controls, slice_s, random, sweep);
  }
  return sweep;
}

double percent_suffering(const std::vector<MeasuredFlow>& sweep, const pb::Controls& controls) {
  const double suspect_below = suspect_gb_per_s(sweep, controls);
  const auto suffering = std::ranges::count_if(sweep, [&](const MeasuredFlow& flow) {
    return is_dead(flow.result) || is_lossy(flow.result) ||
           standing_gb_per_s(flow.result) < suspect_below;
  });
  return 100 * static_cast<double>(suffering) / static_cast<double>(sweep.size());
}

}  // namespace fabricbench
