// Whether a slow reading can be believed: nothing disturbed it, and a second one agrees.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "domain/params.h"

namespace fabricbench {

// It was met, but the result is almost as far behind its peers as it may be.
bool is_marginal(const pb::Judgement& judgement);

// A rank behind the point that something else may have slowed. Null if all were quiet.
const pb::Rank* disturbed_rank(const pb::Task& task, const pb::Point& point);

// A custom program's miss may be an error that it saw once, which a good retest must not hide. A
// group of nodes is named as a whole and drains nothing, and a diagnosis has retests of its own.
bool is_retested_when_slow(const pb::BenchmarkSpec& benchmark, const pb::Task& task);

enum class Standing : std::uint8_t {
  // Every reading met its references.
  fine,
  // One fell short, and another was good.
  cleared,
  // Two quiet readings fell short.
  confirmed,
  unconfirmed,
};

struct TaskPoint {
  const pb::Task* task;
  const pb::Point* point;
};

// The retests of a run whose points have been judged.
class Retests {
 public:
  explicit Retests(const pb::Run& run);

  // In order.
  const std::vector<const pb::Task*>& of(const pb::Task& first) const;
  // The point and its later readings. It must be of a task that is no retest.
  std::vector<TaskPoint> readings(const pb::Task& first, const pb::Point& point) const;
  Standing standing(const pb::Task& first, const pb::Point& point) const;

 private:
  std::map<std::uint32_t, std::vector<const pb::Task*>> by_first_task_;
};

// The ids of the step's tasks that are to be measured again, because they have a slow or marginal
// reading that is neither cleared nor confirmed. The run is left as it was.
std::vector<std::uint32_t> tasks_to_retest(pb::Run& run, std::uint32_t step);

}  // namespace fabricbench
