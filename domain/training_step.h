// What a benchmark reports if it declares is_training_step: one step of data-parallel training,
// whose gradients are summed in buckets while the backward pass goes on.
#pragma once

#include <cstdint>
#include <optional>

#include "domain/params.h"

namespace fabricbench {

namespace training_key {

// Metrics, besides metric_key::kTime for the whole step.
inline constexpr const char* kComputeTime = "compute_time_us";
inline constexpr const char* kBackwardTime = "backward_time_us";
inline constexpr const char* kGradientBytes = "gradient_bytes";
inline constexpr const char* kTokenRate = "tokens_per_s";
// kMfu is kTflops over kPeakTflops. The controller replaces the peak that the benchmark measured
// with the datasheet's for param_key::kDtype, where it has one.
inline constexpr const char* kTflops = "tflops";
inline constexpr const char* kPeakTflops = "peak_tflops";
inline constexpr const char* kMfu = "mfu_percent";

// Parameters.
inline constexpr const char* kLayers = "layers";
inline constexpr const char* kTensorParallel = "tensor_parallel";
inline constexpr const char* kBucket = "bucket_bytes";
// Its value is one of the next two.
inline constexpr const char* kScaling = "scaling";
inline constexpr const char* kWeakScaling = "weak";
inline constexpr const char* kStrongScaling = "strong";

}  // namespace training_key

struct TrainingStep {
  double time_us = 0;
  // The step without its collectives, and the backward part of that.
  double compute_us = 0;
  double backward_us = 0;
  // What each rank sums over the replicas.
  double gradient_bytes = 0;
  // Of all ranks together; 0 if unknown.
  double tokens_per_s = 0;
  std::int64_t layers = 1;
  // Neighbouring ranks that share a replica.
  std::int64_t tensor_parallel = 1;
  // The gradients in one all-reduce; all of them where the point does not say.
  double bucket_bytes = 0;
  // The work stays the same as ranks are added.
  bool scales_strongly = false;
};

// Nothing for another kind of benchmark, or a point with wrong output or without its times.
std::optional<TrainingStep> training_step_of(const pb::BenchmarkSpec& benchmark,
                                             const pb::Point& point);

}  // namespace fabricbench
