#include "kernels/harness/device.h"

namespace fabricbench {
namespace {

class GemmAsMatmul final : public Gemm {
 public:
  // GemmWork's output is by columns, so by rows its operands change places.
  GemmAsMatmul(Device& device, const GemmWork& work)
      : work_(work),
        matmul_(device.prepare_matmul({.dtype = work.dtype,
                                       .output = gemm_output_dtype(work.dtype),
                                       .m = work.n,
                                       .n = work.m,
                                       .k = work.k,
                                       .a = {.row_stride = work.k},
                                       .b = {.row_stride = work.k, .transposed = true},
                                       .c = {.row_stride = work.m}})) {}

  size_t algorithm_count() const override { return matmul_->algorithm_count(); }
  void run(size_t algorithm) override { matmul_->run(algorithm, work_.b, work_.a, work_.c); }

 private:
  GemmWork work_;
  std::unique_ptr<PreparedMatmul> matmul_;
};

}  // namespace

std::unique_ptr<Gemm> Device::prepare_gemm(const GemmWork& work) {
  return std::make_unique<GemmAsMatmul>(*this, work);
}

}  // namespace fabricbench
