#include "controller/schedule/leases.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace fabricbench {

std::vector<std::int64_t> find_blockers(const std::vector<LeaseRequest>& requests) {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    return std::tuple(!requests[i].held, -std::int64_t{requests[i].priority},
                      requests[i].run_number);
  });
  std::vector<std::int64_t> blockers(requests.size());
  std::unordered_map<std::string, std::int64_t> claims;
  for (const size_t i : order) {
    for (const std::string& node : requests[i].nodes) {
      const auto [claim, is_first] = claims.emplace(node, requests[i].run_number);
      if (!is_first && blockers[i] == 0) {
        blockers[i] = claim->second;
      }
    }
  }
  return blockers;
}

}  // namespace fabricbench
