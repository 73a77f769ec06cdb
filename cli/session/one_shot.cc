#include "cli/session/one_shot.h"

#include <spdlog/spdlog.h>

#include <set>
#include <thread>

#include "agent/agent.h"
#include "cli/session/signals.h"
#include "common/clock/clock.h"
#include "common/error.h"
#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr const char* kIndexLabel = "fabricbench/index";
// So that the first node's report, which names those that never came, ends the job.
constexpr double kExtraWaitOfOthersS = 30;

Endpoint with_role(Endpoint endpoint, const char* role) {
  if (!endpoint.credentials_directory.empty()) {
    endpoint.credentials_directory = fs::path(endpoint.credentials_directory) / role;
  }
  return endpoint;
}

// All that should be there. One that has not come, and whose name is not known, is "index-N".
std::vector<std::string> expected_nodes(const OneShot& job, const pb::NodeList& present,
                                        std::vector<std::string>& missing) {
  std::vector<std::string> names = job.nodes;
  for (unsigned index = 0; job.nodes.empty() && index < job.count; ++index) {
    names.push_back(fmt::format("index-{}", index));
  }
  std::set<std::string> ready;
  for (const pb::Node& node : present.nodes()) {
    const auto index = to_count(lookup(node.labels(), kIndexLabel).value_or(""));
    if (job.nodes.empty() && index && *index < names.size()) {
      names[*index] = node.name();
    }
    if (node.state() != pb::NODE_STATE_OFFLINE) {
      ready.insert(node.name());
    }
  }
  missing = names;
  std::erase_if(missing, [&](const std::string& name) { return ready.contains(name); });
  return names;
}

std::vector<std::string> wait_for_nodes(const OneShot& job, const Endpoint& controller,
                                        const std::stop_token& stop) {
  std::vector<std::string> names;
  std::vector<std::string> missing;
  std::string problem = "it was stopped";
  for (const auto start = Clock::now(); !stop.stop_requested();
       std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    try {
      // Anew each time, since the node's own name may take a while to resolve.
      names = expected_nodes(job, Client(controller).nodes(), missing);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unavailable) {
        throw;
      }
      problem = error.what();
    }
    if ((!names.empty() && missing.empty()) || seconds_since(start) > job.wait_s) {
      break;
    }
  }
  if (names.empty() || stop.stop_requested()) {
    fail(ErrorKind::unavailable, "the run did not start: {}",
         names.empty() ? problem : "it was stopped");
  }
  if (!missing.empty()) {
    spdlog::warn("{} never came within {}", compress_host_list(missing),
                 format_duration(job.wait_s));
  }
  return names;
}

pb::Run lead(OneShot& job, const Endpoint& head, Agent& agent, const std::stop_token& stop) {
  const TemporaryDirectory scratch(fs::temp_directory_path());
  job.controller.store =
      job.controller.store.empty() ? scratch.path() / "results.db" : job.controller.store;
  job.controller.listen = with_role(head, "controller");
  job.controller.listen.address = "0.0.0.0" + head.address.substr(head.address.rfind(':'));
  job.controller.standing = false;
  const Controller controller(job.controller);
  const std::jthread own_agent([&](const std::stop_token& done) {
    try {
      agent.run(done);
    } catch (const std::exception& error) {
      spdlog::error("{}", error.what());
    }
  });
  const Endpoint endpoint = with_role(head, "operator");
  job.request.set_host_list(join(wait_for_nodes(job, endpoint, stop), ","));
  const Client client(endpoint);
  const std::string id = client.submit(job.request).id();
  const std::stop_callback cancel(stop, [&] {
    try {
      client.cancel(id);
    } catch (const std::exception& error) {
      spdlog::error("{}", error.what());
    }
  });
  return client.show(wait_for_run(client, id));
}

}  // namespace

std::optional<pb::Run> take_part_in(OneShot job) {
  const Endpoint head = job.agent.controller;
  job.agent.controller = with_role(head, "agent");
  job.agent.labels[kIndexLabel] = std::to_string(job.index);
  job.agent.one_shot_wait_s = job.wait_s + kExtraWaitOfOthersS;
  const std::stop_source stopped;
  const OnInterrupt stop([source = stopped]() mutable { source.request_stop(); });
  Agent agent(job.agent);
  if (job.index == 0) {
    return lead(job, head, agent, stopped.get_token());
  }
  agent.run(stopped.get_token());
  return std::nullopt;
}

}  // namespace fabricbench
