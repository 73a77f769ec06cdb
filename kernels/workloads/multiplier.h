#pragma once

#include <map>

#include "domain/params.h"
#include "kernels/harness/device.h"

namespace fabricbench {

// A matrix in device memory, or a batch of them, by rows.
struct Matrix {
  std::byte* data = nullptr;
  Dtype dtype = Dtype::fp32;
  MatrixLayout layout;

  // The same, starting so many elements further on.
  Matrix at(std::int64_t offset) const {
    return {data + (offset * element_bytes(dtype)), dtype, layout};
  }
  Matrix with_strides(std::int64_t row_stride, std::int64_t batch_stride = 0) const {
    return {data, dtype, {row_stride, batch_stride}};
  }
  Matrix transposed() const {
    return {data, dtype, {layout.row_stride, layout.batch_stride, !layout.transposed}};
  }
  Bytes bytes(std::int64_t elements) const {
    return {data, static_cast<size_t>(elements) * element_bytes(dtype)};
  }
  Bytes rows(std::int64_t first, std::int64_t count) const {
    return at(first * layout.row_stride).bytes(count * layout.row_stride);
  }
};

struct Product {
  Shape shape;
  double scale = 1;
  std::int64_t batch = 1;
  bool accumulate = false;
};

// How a Multiplier picks among the library's algorithms.
enum class AlgorithmChoice : std::uint8_t {
  first_that_runs,
  // The first product of each kind tries them all and waits for them. If that product accumulates,
  // its output is wrong.
  fastest,
};

// Queues products. It prepares each kind of product once, when it first meets it.
class Multiplier {
 public:
  Multiplier(Device& device, AlgorithmChoice choice) : device_(device), choice_(choice) {}

  // c = a x b. Throws unsupported.
  void multiply(const Product& product, const Matrix& a, const Matrix& b, const Matrix& c);

 private:
  struct Chosen {
    std::unique_ptr<PreparedMatmul> matmul;
    size_t algorithm = 0;
  };

  // Runs the product at least once. Throws unsupported if no algorithm can.
  size_t choose_algorithm(PreparedMatmul& matmul, const Matrix& a, const Matrix& b,
                          const Matrix& c) const;

  Device& device_;
  AlgorithmChoice choice_;
  std::map<Matmul, Chosen> chosen_;
};

}  // namespace fabricbench
