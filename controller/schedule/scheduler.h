#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "controller/schedule/active_run.h"

namespace fabricbench {

struct SchedulerOptions {
  pb::Catalog catalog;
  // For runs that bring none of their own.
  pb::Topology topology;
  // A standing controller remembers its nodes and resumes the store's unfinished runs. One that
  // lives for a single command does neither, and closes those runs as interrupted.
  bool standing = true;
};

// The queue of runs and the table of nodes. Every method is called on the controller's one event
// loop. Those that serve clients throw; those that serve agents do not.
class Scheduler {
 public:
  Scheduler(Store& store, SchedulerOptions options);

  // It never changes, so any thread may read it.
  const SchedulerOptions& options() const { return options_; }

  // `run` is a draft_run().
  pb::RunSummary submit(pb::Run run, const Caller& caller);
  // The draft with its nodes as they are now.
  pb::Run place(pb::Run run) const;
  pb::RunSummary cancel(const std::string& run, const Caller& caller);
  // For a run that has ended, a board that says so.
  std::shared_ptr<ProgressBoard> board(const std::string& run) const;
  // As many of the nodes after that name as fit a reply.
  pb::NodeList list_nodes(const std::string& after) const;
  // All of them, with their states and labels alone.
  std::vector<pb::Node> outline_nodes() const;
  // The built-in benchmarks, and those that the nodes' operators have registered.
  pb::Catalog catalog() const;
  void forget_nodes(const std::string& host_list, const Caller& caller);

  void receive(const std::shared_ptr<AgentLink>& link, pb::FromAgent message);
  void link_closed(const AgentLink* link);
  // Enforces deadlines.
  void tick();
  // Saves what the latest events have changed, in few transactions, and starts what can start.
  void settle();
  // Saves what there is. From now on, lost connections are our own doing.
  void stop();
  // Tells every connected agent that this controller is leaving for good.
  void dismiss_agents(const pb::Dismissal& dismissal);

 private:
  void choose_nodes(pb::Run& run) const;
  void admit(const std::shared_ptr<AgentLink>& link, const pb::Hello& hello);
  void drop_node(const std::string& name, const std::string& reason);
  void drop_unreachable_nodes();
  void start_queued_runs();
  void advance(ActiveRun& run);
  // False, with the cause logged once, if `write` throws.
  bool try_writing(const std::function<void()>& write);

  Store& store_;
  SchedulerOptions options_;
  NodeTable nodes_;
  std::list<ActiveRun> runs_;
  // Runs that met an error in the program, and why. They stay unfinished in the store.
  std::map<std::string, std::string> broken_runs_;
  bool queue_changed_ = true;
  bool stopped_ = false;
  std::set<std::string> unsaved_nodes_;
  // Node and attempt of reports that no run wants. They wait until all runs are saved, since one
  // may be the repeat of a report that is not on disk yet.
  std::set<std::pair<std::string, std::string>> unwanted_reports_;
  std::string store_problem_;
  Clock::time_point next_write_at_;
  Clock::time_point ticked_at_ = Clock::now();
  Clock::time_point next_peer_check_at_;
};

}  // namespace fabricbench
