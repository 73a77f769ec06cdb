#include "kernels/backends/cpu/cpu_gemm.h"

#include <cblas.h>

#include <algorithm>

#include "common/error.h"

// Compiles a function once for each vector width; the loader picks the widest that the CPU has.
#if defined(__x86_64__) && !defined(__clang__)
#define FB_VECTOR_CLONES [[gnu::target_clones("avx512f", "avx2", "default"), gnu::flatten]]
#else
#define FB_VECTOR_CLONES
#endif

namespace fabricbench {
namespace {

class OpenBlasMatmul final : public PreparedMatmul {
 public:
  explicit OpenBlasMatmul(const Matmul& matmul) : matmul_(matmul) {}

  size_t algorithm_count() const override { return 1; }

  void run(size_t /*algorithm*/, const void* a, const void* b, void* c) override {
    if (matmul_.dtype == Dtype::fp64) {
      call(cblas_dgemm, static_cast<const double*>(a), static_cast<const double*>(b),
           static_cast<double*>(c));
    } else {
      call(cblas_sgemm, static_cast<const float*>(a), static_cast<const float*>(b),
           static_cast<float*>(c));
    }
  }

 private:
  template <typename Routine, typename Number>
  void call(Routine routine, const Number* a, const Number* b, Number* c) const {
    const Matmul& work = matmul_;
    const auto narrow = [](std::int64_t count) { return static_cast<blasint>(count); };
    for (std::int64_t i = 0; i < work.batch; ++i) {
      routine(CblasRowMajor, work.a.transposed ? CblasTrans : CblasNoTrans,
              work.b.transposed ? CblasTrans : CblasNoTrans, narrow(work.m), narrow(work.n),
              narrow(work.k), work.scale, a + (i * work.a.batch_stride), narrow(work.a.row_stride),
              b + (i * work.b.batch_stride), narrow(work.b.row_stride), work.accumulate ? 1 : 0,
              c + (i * work.c.batch_stride), narrow(work.c.row_stride));
    }
  }

  Matmul matmul_;
};

// Columns whose rows of b stay in the cache while a streams past them.
constexpr std::int64_t kReferencePanel = 32;

// Plain dot products, four columns at a time. Past the last column, they repeat it.
template <typename Number>
void reference_panel(const GemmWork& work, std::int64_t first_column) {
  const auto* b = static_cast<const Number*>(work.b);
  auto* c = static_cast<Number*>(work.c);
  const std::int64_t last = std::min(first_column + kReferencePanel, work.n) - 1;
  const std::int64_t k = work.k;
  for (std::int64_t i = 0; i < work.m; ++i) {
    const Number* row = static_cast<const Number*>(work.a) + (i * k);
    for (std::int64_t j0 = first_column; j0 <= last; j0 += 4) {
      const std::int64_t j1 = std::min(j0 + 1, last);
      const std::int64_t j2 = std::min(j0 + 2, last);
      const std::int64_t j3 = std::min(j0 + 3, last);
      Number sum0 = 0;
      Number sum1 = 0;
      Number sum2 = 0;
      Number sum3 = 0;
#pragma omp simd reduction(+ : sum0, sum1, sum2, sum3)
      for (std::int64_t l = 0; l < k; ++l) {
        sum0 += row[l] * b[(j0 * k) + l];
        sum1 += row[l] * b[(j1 * k) + l];
        sum2 += row[l] * b[(j2 * k) + l];
        sum3 += row[l] * b[(j3 * k) + l];
      }
      c[i + (j0 * work.m)] = sum0;
      c[i + (j1 * work.m)] = sum1;
      c[i + (j2 * work.m)] = sum2;
      c[i + (j3 * work.m)] = sum3;
    }
  }
}

FB_VECTOR_CLONES void reference_panel_of_any_type(const GemmWork& work, std::int64_t first_column) {
  if (work.dtype == Dtype::fp64) {
    reference_panel<double>(work, first_column);
  } else {
    reference_panel<float>(work, first_column);
  }
}

}  // namespace

std::unique_ptr<PreparedMatmul> prepare_openblas_matmul(const Matmul& work) {
  if (work.dtype != Dtype::fp64 && work.dtype != Dtype::fp32) {
    fail(ErrorKind::unsupported, "OpenBLAS multiplies fp64 and fp32, not {}",
         dtype_name(work.dtype));
  }
  return std::make_unique<OpenBlasMatmul>(work);
}

void run_cpu_reference_gemm(const GemmWork& work) {
#pragma omp parallel for schedule(dynamic)
  for (std::int64_t column = 0; column < work.n; column += kReferencePanel) {
    reference_panel_of_any_type(work, column);
  }
}

}  // namespace fabricbench
