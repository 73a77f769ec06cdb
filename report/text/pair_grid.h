// A run's results between pairs of nodes, as heat maps show them.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"
#include "proto/result.pb.h"

namespace fabricbench {

enum class PairState : std::uint8_t { unjudged, good, slow, broken };

struct PairCell {
  // Places in PairGrid::nodes. Data went from the first to the second.
  int from = 0;
  int to = 0;
  int rail = 0;
  PairState state = PairState::unjudged;
  double gb_per_s = 0;
  // Of the expected rate; 0 unless it was judged.
  double share = 0;
};

struct PairGrid {
  // Those under one leaf switch are together.
  std::vector<std::string> nodes;
  // Each node's leaf; empty where that is not known.
  std::vector<std::string> leaves;
  std::vector<std::string> rails;
  // Of a pair that was retested, the best result counts. A log is not retested, so its worst does.
  std::vector<PairCell> cells;
};

// It has no cells if the run measured no pairs.
PairGrid pair_grid(const pb::Run& run);

// All rails in one, in at most 80 columns.
std::string render_heat_map(const PairGrid& grid);

}  // namespace fabricbench
