// What a later run must pass, and how strictly, before a part can be called well.
#pragma once

#include <optional>
#include <vector>

#include "controller/history/checks.h"
#include "controller/history/run_index.h"

namespace fabricbench {

class Demands {
 public:
  Demands() = default;
  explicit Demands(const pb::Fault& fault);

  const Checks& checks() const { return checks_; }
  std::vector<pb::Strictness> strictness_of(const std::string& check) const;
  void store_in(pb::Fault& fault) const;

  void add(const std::string& check) { checks_.insert(check); }
  // These add the check too. Of two demands on one figure, the stricter stays.
  void at_least(const std::string& check, const std::string& figure, double limit);
  void at_most(const std::string& check, const std::string& figure, double limit);
  void add(const Demands& other);
  void remove(const std::string& check);

 private:
  Checks checks_;
  // By check and figure.
  std::map<std::pair<std::string, std::string>, double> floors_;
  std::map<std::pair<std::string, std::string>, double> ceilings_;
};

Demands demands_behind(const pb::Finding& finding, const RunIndex& run);

// The figure that a strict run has and no other. It stands for a cause that no figure describes.
inline constexpr const char* kStrictFigure = "strict";

// Why the figures fall short, such as "duration_s is 5, and must be at least 600". Nothing if they
// do not.
std::optional<std::string> unmet_demand(const std::vector<pb::Strictness>& demands,
                                        const Figures& figures);

// The points of a task that are about the finding's part.
std::vector<const pb::Point*> points_about(const pb::Finding& finding, const pb::Task& task);

}  // namespace fabricbench
