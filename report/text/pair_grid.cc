#include "report/text/pair_grid.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

#include <set>
#include "common/text.h"
#include "engine/fabric/layout.h"
#include "engine/fabric/standards.h"
#include "report/text/table.h"

namespace fabricbench {
namespace {

constexpr size_t kMostHeatMapRows = 30;
constexpr size_t kHeatMapLabelColumns = 15;

PairCell cell_of(const pb::Point& point, double gb_per_s) {
  PairCell cell{.gb_per_s = gb_per_s};
  if (!point.judgements().empty()) {
    const pb::Judgement& judgement = *point.judgements().rbegin();
    cell.state = judgement.met() ? PairState::good : PairState::slow;
    cell.share = judgement.measured() / judgement.expected();
  }
  return cell;
}

// From the task's first node to its second, and back.
std::array<std::optional<PairCell>, 2> cells_of(const pb::Task& task) {
  std::array<std::optional<PairCell>, 2> cells;
  if (task.status() == pb::TASK_STATUS_FAILED || task.status() == pb::TASK_STATUS_TIMEOUT) {
    cells.fill(PairCell{.state = PairState::broken});
  } else if (const pb::Point* largest = task.has_source() ? largest_point(task) : nullptr) {
    cells.fill(cell_of(*largest, lookup(largest->metrics(), "busbw_gb_per_s").value_or(0)));
  } else {
    for (const pb::Point& point : task.points()) {
      const auto rate = lookup(point.metrics(), "bandwidth_gb_per_s");
      if (const auto direction = point.params().find("direction");
          rate && direction != point.params().end()) {
        cells.at(direction->second.text() == "forward" ? 0 : 1) = cell_of(point, *rate);
      }
    }
  }
  return cells;
}

bool supersedes(const PairCell& next, const PairCell& kept, bool worst_counts) {
  if (next.state == PairState::unjudged || kept.state == PairState::unjudged) {
    return kept.state == PairState::unjudged;
  }
  return worst_counts ? next.share < kept.share : next.share > kept.share;
}

// The worse a cell, the later its sign comes here.
constexpr std::string_view kHeatSigns = " ?.o#X";

size_t heat_of(const PairCell& cell) {
  return 1 + static_cast<size_t>(cell.state) +
         (cell.state == PairState::broken || (cell.state == PairState::slow && cell.share < 0.5)
              ? 1
              : 0);
}

}  // namespace

PairGrid pair_grid(const pb::Run& run) {
  std::vector<const pb::Task*> pairs;
  for (const pb::Task& task : run.tasks()) {
    if (task.nodes_size() == 2 && (task.has_rail() || task.has_source())) {
      pairs.push_back(&task);
    }
  }
  PairGrid grid;
  if (pairs.empty()) {
    return grid;
  }
  const auto& nodes = run.manifest().nodes();
  const Layout layout({nodes.pointer_begin(), nodes.pointer_end()}, run.manifest().topology());
  for (int node = 0; node < layout.node_count(); ++node) {
    grid.nodes.push_back(layout.node(node).name());
    grid.leaves.push_back(layout.leaf(node) == kNone ? ""
                                                     : layout.switches()[layout.leaf(node)].name);
  }
  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    grid.rails.push_back(layout.rail(rail).name);
  }
  // A good retest replaces a bad probe, unless that probe is evidence for a finding.
  std::set<std::uint32_t> cited;
  for (const pb::Finding& finding : run.findings()) {
    for (const pb::Evidence& evidence : finding.evidence()) {
      if (finding.severity() != pb::SEVERITY_INFO) {
        cited.insert(evidence.task());
      }
    }
  }
  absl::flat_hash_map<std::tuple<int, int, int>, size_t> places;
  std::vector<bool> worst_counts;
  for (const pb::Task* task : pairs) {
    const std::array ends = {layout.find_node(task->nodes(0)), layout.find_node(task->nodes(1))};
    auto cells = cells_of(*task);
    for (size_t way = 0;
         way < 2 && std::ranges::count(ends, kNone) == 0 && task->rail() < grid.rails.size();
         ++way) {
      if (auto& cell = cells.at(way)) {
        cell->from = ends.at(way);
        cell->to = ends.at(1 - way);
        cell->rail = static_cast<int>(task->rail());
        const auto [place, is_new] =
            places.try_emplace({cell->from, cell->to, cell->rail}, grid.cells.size());
        if (is_new) {
          grid.cells.push_back(*cell);
          worst_counts.push_back(false);
        }
        const bool is_evidence =
            task->has_source() || (cell->state != PairState::good && cited.contains(task->id()));
        worst_counts[place->second] = worst_counts[place->second] || is_evidence;
        if (supersedes(*cell, grid.cells[place->second], worst_counts[place->second])) {
          grid.cells[place->second] = *cell;
        }
      }
    }
  }
  return grid;
}

std::string render_heat_map(const PairGrid& grid) {
  if (grid.cells.empty() || grid.nodes.size() < 3) {
    return "";
  }
  const size_t per_row = ((grid.nodes.size() - 1) / kMostHeatMapRows) + 1;
  const size_t rows = ((grid.nodes.size() - 1) / per_row) + 1;
  std::vector<size_t> heat(rows * rows);
  for (const PairCell& cell : grid.cells) {
    size_t& worst = heat[(cell.from / per_row * rows) + (cell.to / per_row)];
    worst = std::max(worst, heat_of(cell));
  }
  std::string text =
      wrap("", fmt::format("From each row to each column{}{}",
                           grid.rails.size() > 1 ? ", on the worst rail" : "",
                           per_row > 1 ? fmt::format(", {} nodes to a row", per_row) : ""));
  std::vector<std::string> lines = {std::string(kHeatMapLabelColumns + 4, ' ')};
  for (size_t row = 0; row < rows; ++row) {
    lines[0] += fmt::format(" {}", (row + 1) % 10);
    // The end of a name is what tells it from the others.
    const std::string& name = grid.nodes[row * per_row];
    lines.push_back(fmt::format(
        "{:>{}} {:>3}",
        join(words(
                 printable(name.substr(name.size() - std::min(name.size(), kHeatMapLabelColumns)))),
             " "),
        kHeatMapLabelColumns, row + 1));
    for (size_t column = 0; column < rows; ++column) {
      lines.back() += {' ', kHeatSigns[heat[(row * rows) + column]]};
    }
  }
  for (const std::string& line : lines) {
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text + "  . good   o slow   # under half   X broken   ? not judged   blank: not tested\n";
}

}  // namespace fabricbench
