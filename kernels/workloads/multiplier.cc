#include "kernels/workloads/multiplier.h"

#include <bit>
#include <optional>

#include "common/error.h"

namespace fabricbench {
namespace {

std::uint32_t alignment_of(std::initializer_list<const Matrix*> matrices) {
  std::uintptr_t bits = 256;
  for (const Matrix* matrix : matrices) {
    bits |= reinterpret_cast<std::uintptr_t>(matrix->data) |
            (matrix->layout.batch_stride * element_bytes(matrix->dtype));
  }
  return 1U << std::countr_zero(bits);
}

}  // namespace

void Multiplier::multiply(const Product& product, const Matrix& a, const Matrix& b,
                          const Matrix& c) {
  const Matmul matmul{.dtype = a.dtype,
                      .output = c.dtype == Dtype::tf32 ? Dtype::fp32 : c.dtype,
                      .m = product.shape.m,
                      .n = product.shape.n,
                      .k = product.shape.k,
                      .a = a.layout,
                      .b = b.layout,
                      .c = c.layout,
                      .batch = product.batch,
                      .scale = static_cast<float>(product.scale),
                      .accumulate = product.accumulate,
                      .alignment_bytes = alignment_of({&a, &b, &c})};
  if (const auto known = plans_.find(matmul); known != plans_.end()) {
    known->second.plan->run(known->second.algorithm, a.data, b.data, c.data);
    return;
  }
  Plan chosen{.plan = device_.plan_matmul(matmul)};
  std::optional<double> best_us;
  const size_t count = chosen.plan->algorithm_count();
  for (size_t algorithm = 0; algorithm < count && (tune_ || !best_us); ++algorithm) {
    try {
      const auto run = [&] { chosen.plan->run(algorithm, a.data, b.data, c.data); };
      run();
      const double time_us =
          tune_ && count > 1 ? std::min(device_.time_us(run), device_.time_us(run)) : 0;
      if (!best_us || time_us < *best_us) {
        best_us = time_us;
        chosen.algorithm = algorithm;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported || (!best_us && algorithm + 1 == count)) {
        throw;
      }
    }
  }
  plans_[matmul] = std::move(chosen);
}

}  // namespace fabricbench
