// The peer for CPU GEMM: OpenBLAS called directly. Usage: direct_openblas fp32|fp64 N. Prints
// TFLOPS, and on standard error the kernel that gave them. OpenBLAS may not know a new CPU, so name
// the best kernel in OPENBLAS_CORETYPE.
#include <cblas.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

template <typename Number, typename Routine>
double median_tflops(int n, Routine gemm) {
  const size_t elements = static_cast<size_t>(n) * n;
  std::vector<Number> a(elements);
  std::vector<Number> b(elements);
  std::vector<Number> c(elements);
  std::mt19937 random(std::random_device{}());
  std::normal_distribution<Number> normal;
  std::ranges::generate(a, [&] { return normal(random); });
  std::ranges::generate(b, [&] { return normal(random); });
  std::vector<double> times_s(15);
  for (double& time_s : times_s) {
    const auto start = std::chrono::steady_clock::now();
    gemm(CblasColMajor, CblasTrans, CblasNoTrans, n, n, n, 1, a.data(), n, b.data(), n, 0, c.data(),
         n);
    time_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times_s);
  return 2.0 * n * n * n / times_s[times_s.size() / 2] / 1e12;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    return 2;
  }
  std::cerr << "kernel: " << openblas_get_corename() << '\n';
  const int n = std::stoi(argv[2]);
  std::cout << (std::string(argv[1]) == "fp64" ? median_tflops<double>(n, cblas_dgemm)
                                               : median_tflops<float>(n, cblas_sgemm))
            << '\n';
}
