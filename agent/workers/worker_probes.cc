#include "agent/workers/worker_probes.h"

#include <unistd.h>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/process/child_process.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

pb::Inventory probe_worker(const fs::path& program, const ProbeLimit& limit) {
  if (::access(program.c_str(), X_OK) != 0) {
    fail(ErrorKind::unavailable,
         "{} is missing; it is left out of a build made without its libraries", program.string());
  }
  ChildProcess worker({program}, current_environment());
  pb::ToWorker request;
  request.set_probe(true);
  worker.send(request);
  const auto start = Clock::now();
  while (seconds_since(start) < limit.timeout_s && !limit.stop.stop_requested()) {
    std::vector<pollfd> descriptors;
    worker.watch(descriptors);
    ::poll(descriptors.data(), descriptors.size(), 20);
    if (const auto replies = worker.service(); !replies.empty()) {
      if (!replies.front().has_inventory()) {
        throw Error(ErrorKind::unavailable, replies.front().outcome().reason());
      }
      worker.kill(start + from_seconds(limit.timeout_s));
      return replies.front().inventory();
    }
    if (worker.exited()) {
      fail(ErrorKind::unavailable, "{} {}: {}", program.filename().string(), worker.describe_exit(),
           worker.output_tail());
    }
  }
  fail(ErrorKind::unavailable, "{} gave no answer in {}", program.filename().string(),
       format_duration(limit.timeout_s));
}

}  // namespace

void WorkerProbes::add_backend(const AgentOptions& options, pb::Backend backend,
                               const std::string& hardware, const ProbeLimit& limit,
                               pb::Inventory& inventory) {
  try {
    if (const auto kept = answers_.find(backend);
        kept == answers_.end() || kept->second.hardware != hardware) {
      answers_.erase(backend);
      Answer answer{.hardware = hardware,
                    .inventory = probe_worker(options.worker_path(backend), limit)};
      answers_.emplace(backend, std::move(answer));
    }
    inventory.MergeFrom(answers_.at(backend).inventory);
  } catch (const Error& error) {
    (*inventory.mutable_backend_problems())[name_of(backend)] = printable(error.what());
  }
}

}  // namespace fabricbench
