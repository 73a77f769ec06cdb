#include "domain/training_step.h"

#include <algorithm>

#include "domain/result_keys.h"

namespace fabricbench {

std::optional<TrainingStep> training_step_of(const pb::BenchmarkSpec& benchmark,
                                             const pb::Point& point) {
  const auto metric = [&](const char* key) { return lookup(point.metrics(), key).value_or(0); };
  if (!benchmark.is_training_step() || point.wrong() > 0 || metric(metric_key::kTime) <= 0 ||
      metric(training_key::kComputeTime) <= 0) {
    return std::nullopt;
  }
  const auto count = [&](const char* key) {
    return std::max<std::int64_t>(1, param_or_empty(point.params(), key).integer());
  };
  const double gradient_bytes = metric(training_key::kGradientBytes);
  const std::int64_t bucket_bytes = count(training_key::kBucket);
  return TrainingStep{
      .time_us = metric(metric_key::kTime),
      .compute_us = metric(training_key::kComputeTime),
      .backward_us = metric(training_key::kBackwardTime),
      .gradient_bytes = gradient_bytes,
      .tokens_per_s = metric(training_key::kTokenRate),
      .layers = count(training_key::kLayers),
      .tensor_parallel = count(training_key::kTensorParallel),
      .bucket_bytes = bucket_bytes > 1 ? static_cast<double>(bucket_bytes) : gradient_bytes,
      .scales_strongly = param_or_empty(point.params(), training_key::kScaling).text() ==
                         training_key::kStrongScaling};
}

}  // namespace fabricbench
