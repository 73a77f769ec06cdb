// Runs and nodes in SQLite. Each object is one connection, for one thread at a time.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"
#include "controller/store/sqlite.h"
#include "controller/store/store_lock.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// Any number of these may be open beside the writer.
class StoreReader {
 public:
  // Throws not_found if there is no store yet.
  explicit StoreReader(const fs::path& path);

  // Turns "latest" into an id. Throws not_found.
  std::string resolve(const std::string& run) const;
  // Whole, with its points and samples. A task that is still running has no status.
  pb::Run load(const std::string& run) const;
  pb::RunSummary summary(const std::string& run) const;
  // Newest first; all of them if `limit` is 0.
  pb::RunList list(std::uint32_t limit) const;
  // Oldest first.
  std::vector<std::string> unfinished_runs() const;
  std::vector<pb::Node> nodes() const;

 protected:
  explicit StoreReader(Database database) : database_(std::move(database)) {}
  const Database& database() const { return database_; }

 private:
  Database database_;
};

// The one writer. What a method was given is on disk when it returns; if it throws, none of it is.
class Store : public StoreReader {
 public:
  // Creates the store, or brings it to the current format.
  explicit Store(const fs::path& path);

  const StoreLock& lock() const { return lock_; }

  // Gives the run its id.
  void create_run(pb::Run& run);
  // Saves all of the run but its tasks, and those tasks from `first_new_task` on.
  void save_progress(const pb::Run& run, int first_new_task);
  // Replaces a task that was saved without a status.
  void save_task(const std::string& run_id, const pb::Task& task);
  // Saves the run's state, findings, scaling and judgements.
  void finish_run(const pb::Run& run);
  // All of the above at once, for a run that was imported or simulated.
  void add_ended_run(pb::Run& run);

  void save_node(const pb::Node& node);
  void forget_node(const std::string& name);

 private:
  Store(const fs::path& path, StoreLock lock);

  StoreLock lock_;
};

}  // namespace fabricbench
