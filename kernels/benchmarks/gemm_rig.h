#pragma once

#include <memory>
#include <vector>

#include "kernels/harness/sampler.h"

namespace fabricbench {

// The `dtype` and `shape` parameters that the GEMM benchmarks share.
std::vector<ParamDeclaration> gemm_params(const std::string& host_shape,
                                          const std::string& gpu_shape);

// How far a correct product may be from the reference; only the two bounds are set.
Closeness gemm_tolerance(Dtype dtype, std::int64_t k);

// One GEMM on random operands, with all that is needed to tune, run and check it.
class GemmRig {
 public:
  // Picks the fastest algorithm for a burst. Throws unsupported.
  GemmRig(Context& context, Dtype dtype, const Shape& shape);

  // Loads the device for `duration_s`, and then keeps the algorithm that was fastest under that
  // load: at the power cap, the most frugal kernel can beat the quickest.
  void settle(double duration_s);

  // The first check of an algorithm is against the reference. Later ones demand the very same bits.
  Workload workload();

  double tflops(double time_us) const { return shape_.operations() / time_us / 1e6; }
  // The latest estimate of one call's time.
  double call_us() const { return call_us_; }
  // Marks `metric` as one that should come near the type's peak, if the shape is large enough.
  void bound(const std::string& metric, pb::Point& point) const;

 private:
  struct Contest {
    // How many of the algorithms that are fastest so far take part.
    size_t contenders = 1;
    int rounds = 1;
    double sample_us = 0;
    // Idles after each sample, which keeps a GPU off its power cap.
    bool rest = false;
  };

  // Times the contenders in turns, and sorts them fastest first.
  void rank_algorithms(const Contest& contest);
  Mismatches check();

  Device& device_;
  TimeSource& time_;
  Dtype dtype_;
  Shape shape_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
  Buffer reference_;
  Buffer verified_;
  bool have_verified_ = false;
  std::unique_ptr<Gemm> gemm_;
  std::vector<size_t> algorithms_;
  double call_us_ = 0;
};

}  // namespace fabricbench
