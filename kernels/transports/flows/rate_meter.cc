#include "kernels/transports/flows/rate_meter.h"

#include "common/statistics.h"

namespace fabricbench {
namespace {

constexpr double kWarmUpShare = 0.3;
// Each sample lasts until the next acknowledgement, so a few less than this fit.
constexpr double kSamplesPerStream = 6;

}  // namespace

RateMeter::RateMeter(double duration_s)
    : warm_up_s_(kWarmUpShare * duration_s),
      sample_s_((duration_s - warm_up_s_) / kSamplesPerStream) {}

void RateMeter::observe(const StreamProgress& progress) {
  if (progress.bytes <= bytes_) {
    return;
  }
  bytes_ = progress.bytes;
  if (!mark_ && progress.elapsed_s >= warm_up_s_) {
    mark_ = progress;
  } else if (mark_ && progress.elapsed_s - mark_->elapsed_s >= sample_s_) {
    close_sample(progress);
  }
}

void RateMeter::close_sample(const StreamProgress& progress) {
  const StreamProgress from = mark_.value_or(StreamProgress{});
  samples_.push_back(
      {.bytes = progress.bytes - from.bytes,
       .seconds = (progress.elapsed_s - from.elapsed_s) - (progress.paused_s - from.paused_s)});
  mark_ = progress;
}

std::vector<RateSample> RateMeter::finish(const StreamProgress& progress) {
  if (progress.bytes <= 0) {
    return {};
  }
  if (samples_.empty()) {
    // It was too slow, or stalled too soon, for anything but its whole time to be judged.
    mark_.reset();
    close_sample(progress);
  } else if (progress.elapsed_s - mark_->elapsed_s > 2 * sample_s_) {
    // It stalled at the end. That time counts against the last sample, which so keeps some bytes.
    close_sample(progress);
    const RateSample stall = samples_.back();
    samples_.pop_back();
    samples_.back().bytes += stall.bytes;
    samples_.back().seconds += stall.seconds;
  }
  return samples_;
}

double median_gb_per_s(const std::vector<RateSample>& samples) {
  std::vector<double> rates;
  rates.reserve(samples.size());
  for (const RateSample& sample : samples) {
    rates.push_back(sample.bytes / sample.seconds / 1e9);
  }
  return rates.empty() ? 0 : median(rates);
}

double mean_gb_per_s(const std::vector<RateSample>& samples) {
  RateSample all;
  for (const RateSample& sample : samples) {
    all.bytes += sample.bytes;
    all.seconds += sample.seconds;
  }
  return samples.empty() ? 0 : all.bytes / all.seconds / 1e9;
}

}  // namespace fabricbench
