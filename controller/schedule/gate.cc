#include "controller/schedule/gate.h"

#include <utility>

namespace fabricbench {

void Gate::arrive(const std::string& attempt, double patience_s) {
  awaited_.erase(attempt);
  waiting_.insert(attempt);
  due_ = time_.now() + from_seconds(patience_s);
}

void Gate::forget(const std::string& attempt) {
  awaited_.erase(attempt);
  waiting_.erase(attempt);
  late_.erase(attempt);
}

std::vector<std::string> Gate::open_if_due() {
  if (waiting_.empty() || (!awaited_.empty() && time_.now() < due_)) {
    return {};
  }
  late_.merge(awaited_);
  awaited_ = std::exchange(waiting_, {});
  return {awaited_.begin(), awaited_.end()};
}

}  // namespace fabricbench
