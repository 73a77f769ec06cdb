#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "common/units.h"
#include "controller/analysis/causes.h"
#include "controller/analysis/passes.h"

namespace fabricbench {
namespace {

// "gemm dtype=bf16: tflops is 18% under its peers (650.0 against 793.0)".
std::string describe_shortfall(const std::string& benchmark, const Params& params,
                               const pb::Judgement& judgement) {
  const std::string title = trim(benchmark + " " + format_params(params));
  const std::string figures = fmt::format("{} against {}", format_number(judgement.measured()),
                                          format_number(judgement.expected()));
  const char* side = judgement.measured() < judgement.expected() ? "under" : "over";
  const double share = judgement.measured() / judgement.expected();
  switch (judgement.reference()) {
    case pb::REFERENCE_PEERS:
      return fmt::format("{}: {} is {:.0f}% {} its peers ({})", title, judgement.metric(),
                         100 * std::abs(1 - share), side, figures);
    case pb::REFERENCE_SPEED_OF_LIGHT:
      return fmt::format("{}: {} is only {:.0f}% of {} ({})", title, judgement.metric(),
                         100 * share, judgement.basis(), figures);
    default:
      return fmt::format("{}: {} is {} {} ({})", title, judgement.metric(), side, judgement.basis(),
                         figures);
  }
}

bool falls_short(const pb::Point& point) {
  return !std::ranges::all_of(point.judgements(), &pb::Judgement::met);
}

// The GPUs whose own links explain the task's slow copies: those slow with most of their partners
// in one direction or both, while some other pair is fine.
std::set<std::string> gpus_with_slow_links(const pb::Task& task) {
  struct Tally {
    int pairs = 0;
    int slow = 0;
  };
  std::map<std::pair<std::string, bool>, Tally> tallies;
  for (const pb::Point& point : task.points()) {
    for (const bool sending : {true, false}) {
      Tally& tally = tallies[{sending ? point.device() : point.peer_device(), sending}];
      ++tally.pairs;
      tally.slow += falls_short(point) ? 1 : 0;
    }
  }
  std::set<std::string> gpus;
  for (const auto& [end, tally] : tallies) {
    if (tally.slow >= 2 && 4 * tally.slow >= 3 * tally.pairs) {
      gpus.insert(end.first);
    }
  }
  return gpus;
}

Part link_part(const pb::Task& task, const pb::Point& point,
               const std::set<std::string>& slow_gpus) {
  std::string name = std::min(point.device(), point.peer_device()) + "-" +
                     std::max(point.device(), point.peer_device());
  if (task.points_size() > 2 && std::ranges::all_of(task.points(), falls_short)) {
    name = "gpus";
  } else if (slow_gpus.contains(point.device()) || slow_gpus.contains(point.peer_device())) {
    name = slow_gpus.contains(point.device()) ? point.device() : point.peer_device();
  }
  return {.kind = pb::FINDING_KIND_GPU_LINK,
          .name = point.node() + "/" + name,
          .nodes = {point.node()}};
}

std::string group_action(const pb::Task& task) {
  return task.nodes_size() > 1 ? "No single part is implicated, so drain nothing yet. Repeat the "
                                 "benchmark on halves of the group."
                               : "Run the node suite on it, to see which GPU or link is slow.";
}

void blame_point(Analysis& analysis, const pb::Task& task, const pb::Point& point,
                 const std::set<std::string>& slow_gpus) {
  Part part = part_behind(task, point);
  Cause cause{.action = point.merged() ? "Look at the server, and at the way to it."
                                       : group_action(task)};
  if (point.has_peer_device()) {
    part = link_part(task, point, slow_gpus);
    cause.action =
        "Check the link's state and errors (nvidia-smi nvlink -s, -e), and reset the GPUs.";
  } else if (point.has_device()) {
    cause = cause_of_slowness(analysis, task, point.node(), point.device())
                .value_or(Cause{.action = "Rerun to confirm, with nothing else on the node. If it "
                                          "recurs, have the part serviced."});
  }
  for (const pb::Judgement& judgement : point.judgements()) {
    if (judgement.met()) {
      continue;
    }
    std::string summary = describe_shortfall(task.benchmark(), point.params(), judgement);
    if (point.has_peer_device()) {
      summary += fmt::format(" from {} to {}", point.device(), point.peer_device());
    }
    analysis.blame(part, {.summary = summary + (cause.text.empty() ? "" : "; " + cause.text),
                          .action = cause.action,
                          .task = task.id()});
  }
}

}  // namespace

void blame_shortfalls(Analysis& analysis) {
  const pb::Run& run = analysis.run();
  for (const pb::Task& task : run.tasks()) {
    const std::set<std::string> slow_gpus = gpus_with_slow_links(task);
    for (const pb::Point& point : task.points()) {
      if (falls_short(point)) {
        blame_point(analysis, task, point, slow_gpus);
      }
    }
  }
  for (const pb::Scaling& entry : run.scaling()) {
    const pb::Task& task = *std::ranges::find(run.tasks(), entry.task(), &pb::Task::id);
    for (const pb::Judgement& judgement : entry.judgements()) {
      if (!judgement.met()) {
        analysis.blame(
            group_part(to_vector(task.nodes())),
            {.summary = fmt::format(
                 "{} on {} nodes", describe_shortfall(entry.benchmark(), entry.params(), judgement),
                 entry.nodes()),
             .action = group_action(task),
             .task = task.id()});
      }
    }
  }
}

}  // namespace fabricbench
