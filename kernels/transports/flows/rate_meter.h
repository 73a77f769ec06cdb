// Turns the progress of a stream into samples of its rate.
#pragma once

#include <optional>
#include <vector>

namespace fabricbench {

struct RateSample {
  double bytes = 0;
  double seconds = 0;
};

// Since the stream began.
struct StreamProgress {
  // What the receiver has acknowledged.
  double bytes = 0;
  double elapsed_s = 0;
  // The part of that time in which the sender waited for the receiver to check what it had got.
  double paused_s = 0;
};

// The start of the stream is left out: it fills buffers, and so is faster or slower than the link.
// Samples begin and end at acknowledgements, so that large ones on a slow link add no noise.
class RateMeter {
 public:
  explicit RateMeter(double duration_s);

  void observe(const StreamProgress& progress);
  // None if nothing got through.
  std::vector<RateSample> finish(const StreamProgress& progress);

 private:
  void close_sample(const StreamProgress& progress);

  double warm_up_s_;
  double sample_s_;
  double bytes_ = 0;
  // Where the open sample began. Absent during the warm-up.
  std::optional<StreamProgress> mark_;
  std::vector<RateSample> samples_;
};

// Both are 0 for no samples.
double median_gb_per_s(const std::vector<RateSample>& samples);
double mean_gb_per_s(const std::vector<RateSample>& samples);

}  // namespace fabricbench
