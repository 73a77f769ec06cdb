#include "kernels/workloads/multiplier.h"

#include <algorithm>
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
  if (const auto known = chosen_.find(matmul); known != chosen_.end()) {
    known->second.matmul->run(known->second.algorithm, a.data, b.data, c.data);
    return;
  }
  auto prepared = device_.prepare_matmul(matmul);
  const size_t algorithm = choose_algorithm(*prepared, a, b, c);
  chosen_[matmul] = {.matmul = std::move(prepared), .algorithm = algorithm};
}

size_t Multiplier::choose_algorithm(PreparedMatmul& matmul, const Matrix& a, const Matrix& b,
                                    const Matrix& c) const {
  const size_t count = matmul.algorithm_count();
  size_t best = 0;
  std::optional<double> best_us;
  for (size_t algorithm = 0; algorithm < count; ++algorithm) {
    const auto run = [&] { matmul.run(algorithm, a.data, b.data, c.data); };
    try {
      run();
      if (choice_ == AlgorithmChoice::first_that_runs || count == 1) {
        return algorithm;
      }
      const double time_us = std::min(device_.time_us(run), device_.time_us(run));
      if (!best_us || time_us < *best_us) {
        best_us = time_us;
        best = algorithm;
      }
    } catch (const Error& error) {
      const bool was_last_hope = !best_us && algorithm + 1 == count;
      if (error.kind() != ErrorKind::unsupported || was_last_hope) {
        throw;
      }
    }
  }
  return best;
}

}  // namespace fabricbench
