#include "domain/result_keys.h"

#include <algorithm>

namespace fabricbench {

bool is_bounded_by(const pb::Point& point, std::string_view resource) {
  return std::any_of(point.bounded_by().begin(), point.bounded_by().end(),
                     [&](const auto& entry) { return entry.second == resource; });
}

std::int64_t size_bytes_of(const Params& params) {
  return param_or_empty(params, param_key::kSize).integer();
}

std::int64_t requested_size_bytes_of(const Params& params) {
  const auto requested = params.find(param_key::kRequestedSize);
  return requested == params.end() ? size_bytes_of(params) : requested->second.integer();
}

Params without_size(Params params) {
  params.erase(param_key::kSize);
  params.erase(param_key::kRequestedSize);
  return params;
}

Params with_requested_size(Params params) {
  params.erase(param_key::kSizeRanks);
  if (const auto requested = lookup(params, param_key::kRequestedSize)) {
    params[param_key::kSize] = *requested;
    params.erase(param_key::kRequestedSize);
  }
  return params;
}

}  // namespace fabricbench
