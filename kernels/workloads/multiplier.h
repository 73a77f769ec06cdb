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

// Queues products, with a plan for each kind that it has met.
class Multiplier {
 public:
  // With `tune`, the first product of a kind tries every algorithm, waits for them, and leaves an
  // output that is wrong if it accumulates.
  Multiplier(Device& device, bool tune) : device_(device), tune_(tune) {}

  // c = a x b. Throws unsupported.
  void multiply(const Product& product, const Matrix& a, const Matrix& b, const Matrix& c);

 private:
  struct Plan {
    std::unique_ptr<MatmulPlan> plan;
    size_t algorithm = 0;
  };

  Device& device_;
  bool tune_;
  std::map<Matmul, Plan> plans_;
};

}  // namespace fabricbench
