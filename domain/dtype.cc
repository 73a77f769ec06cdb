#include "domain/dtype.h"

#include <algorithm>
#include <vector>

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

// In the order of the enum.
const std::vector<std::string>& dtype_names() {
  static const std::vector<std::string> names = {"fp64", "fp32", "tf32", "fp16",
                                                 "bf16", "fp8",  "int8", "int32"};
  return names;
}

}  // namespace

std::optional<Dtype> find_dtype(const std::string& name) {
  const auto found = std::ranges::find(dtype_names(), name);
  if (found == dtype_names().end()) {
    return std::nullopt;
  }
  return static_cast<Dtype>(found - dtype_names().begin());
}

Dtype parse_dtype(const std::string& name) {
  if (const auto dtype = find_dtype(name)) {
    return *dtype;
  }
  throw Error(ErrorKind::bad_input, unknown_name("dtype", name, dtype_names()));
}

std::string dtype_name(Dtype dtype) { return dtype_names().at(static_cast<size_t>(dtype)); }

}  // namespace fabricbench
