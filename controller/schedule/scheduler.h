#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "controller/schedule/active_run.h"

namespace fabricbench {

// The queue of runs and the table of nodes. Every method is called on the controller's one event
// loop. Those that serve clients throw; those that serve agents do not.
class Scheduler {
 public:
  // A `standing` controller remembers its nodes and resumes the store's unfinished runs. One that
  // lives for a single command does neither, and closes those runs as interrupted.
  Scheduler(Store& store, pb::Catalog catalog, pb::Topology topology, bool standing);

  pb::RunSummary submit(const pb::SubmitRequest& request);
  pb::Run plan(const pb::SubmitRequest& request) const;
  pb::RunSummary cancel(const std::string& run);
  // Stores a run that has ended elsewhere, and been analysed.
  pb::RunSummary adopt(pb::Run run);
  // These never change, so any thread may read them.
  const pb::Catalog& catalog() const { return catalog_; }
  const pb::Topology& topology() const { return topology_; }
  // For a run that has ended, a board that says so.
  std::shared_ptr<ProgressBoard> board(const std::string& run) const;
  pb::NodeList list_nodes() const;
  void forget_nodes(const std::string& host_list);

  void receive(const std::shared_ptr<AgentLink>& link, const pb::FromAgent& message);
  void link_closed(const AgentLink* link);
  // Enforces deadlines.
  void tick();
  // From now on, lost connections are our own doing and say nothing about the nodes.
  void stop();

 private:
  pb::Run draft_run(const pb::SubmitRequest& request) const;
  void admit(const std::shared_ptr<AgentLink>& link, const pb::Hello& hello);
  void drop_node(const std::string& name, pb::TaskStatus status, const std::string& reason);
  // Applies `action` to each run, and then starts those that the ended ones were blocking.
  void for_each_run(const std::function<void(ActiveRun&)>& action);
  void start_ready_runs();

  Store& store_;
  pb::Catalog catalog_;
  pb::Topology topology_;
  bool standing_;
  NodeTable nodes_;
  std::list<ActiveRun> runs_;
  Clock::time_point peers_checked_at_;
};

}  // namespace fabricbench
