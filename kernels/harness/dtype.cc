#include "kernels/harness/dtype.h"

#include <algorithm>
#include <vector>

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

// In the order of the enum.
std::vector<std::string> dtype_names() {
  return {"fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int32"};
}

}  // namespace

Dtype parse_dtype(const std::string& name) {
  const auto names = dtype_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(ErrorKind::bad_input, unknown_name("dtype", name, names));
  }
  return static_cast<Dtype>(found - names.begin());
}

std::string dtype_name(Dtype dtype) { return dtype_names().at(static_cast<size_t>(dtype)); }

}  // namespace fabricbench
