// Why a step cannot run on a node, or on a group of nodes.
#pragma once

#include <optional>

#include "domain/reason.h"
#include "engine/plan/planned_step.h"

namespace fabricbench {

struct Obstacle {
  // `skipped` where something is out of order, and `unsupported` where it is not built for the
  // step.
  pb::TaskStatus status = pb::TASK_STATUS_SKIPPED;
  Reason reason;
};

std::optional<Obstacle> node_obstacle(const PlannedStep& step, const pb::Node& node);
// The group's nodes have no obstacles of their own.
std::optional<Obstacle> group_obstacle(const PlannedStep& step, const NodeGroup& group);

// The step needs two ranks, and the group would give it only one.
bool is_too_small(const PlannedStep& step, const NodeGroup& group);

// An optional step passes over such an obstacle with a note, and plans no task for it.
bool is_left_out(const PlannedStep& step, const std::optional<Obstacle>& obstacle);

}  // namespace fabricbench
