// What a later run must pass, and how strictly, before a part can be called well.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "controller/history/figures.h"
#include "domain/check.h"

namespace fabricbench {

struct Limits {
  Figures at_least;
  Figures at_most;
};

// Why the figures fall short, such as "duration_s is 5, and must be at least 600". Nothing if they
// do not.
std::optional<std::string> unmet_limit(const Limits& limits, const Figures& figures);

class Demands {
 public:
  Demands() = default;
  explicit Demands(const pb::Fault& fault);

  bool empty() const { return by_check_.empty(); }
  const std::map<Check, Limits>& by_check() const { return by_check_; }
  void store_in(pb::Fault& fault) const;

  void add(const Check& check) { by_check_.try_emplace(check); }
  // These add the check too. Of two limits on one figure, the stricter stays.
  void at_least(const Check& check, const Figure& figure, double limit);
  void at_most(const Check& check, const Figure& figure, double limit);
  void add(const Demands& other);
  void remove(const Check& check) { by_check_.erase(check); }

 private:
  std::map<Check, Limits> by_check_;
};

// Both came from one benchmark, or neither from any.
bool share_a_measurement(const Demands& a, const Demands& b);

}  // namespace fabricbench
