// NCCL's communicators, errors and log. Like NCCL, it refuses two ranks on one GPU unless their
// NCCL_HOSTIDs differ, and never notices that a peer has stalled.
#include <fmt/format.h>
#include <nccl.h>

#include <fstream>
#include <list>
#include <memory>
#include <set>

#include "common/files.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/nccl_comm.h"
#include "tests/emulated_gpu/nccl_network.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {
namespace {

constexpr int kPollsInProgress = 3;

std::string& last_warning() {
  static std::string message;
  return message;
}

// None is ever freed, since work on a stream may outlive it.
ncclComm& new_communicator() {
  static std::list<ncclComm> all;
  ncclComm& group = all.emplace_back();
  group.is_blocking = nccl_number("NCCL_COMM_BLOCKING", 1) != 0;
  return group;
}

void log_line(const std::string& line) {
  std::ofstream(variable("NCCL_DEBUG_FILE"), std::ios::app) << "host:1:1 [0] NCCL " << line << "\n";
}

void log_network(const std::vector<NcclPort>& ports) {
  std::string listed;
  for (size_t i = 0; i < ports.size(); ++i) {
    listed += fmt::format(" [{}]{}/{}", i, ports[i].name, ports[i].is_roce ? "RoCE" : "IB");
  }
  if (ports.empty()) {
    log_line("INFO NET/IB : No device found.");
    log_line("INFO NET/Socket : Using [0]lo:127.0.0.1<0>");
    log_line("INFO Using network Socket");
  } else {
    log_line(fmt::format("INFO NET/IB : Using{} [RO]; OOB lo:127.0.0.1<0>", listed));
    log_line("INFO Using network IB");
  }
}

void log_route(const ncclComm& group, const std::vector<NcclPort>& ports) {
  const RankDescription& proxy = group.model->network_proxy();
  std::string route = "via P2P/CUMEM";
  if (group.model->uses_network() && proxy.port_gb_per_s.empty()) {
    route = "[send] via NET/Socket/0";
  } else if (group.model->uses_network()) {
    const auto port = std::ranges::find(ports, proxy.port_gb_per_s.begin()->first, &NcclPort::name);
    route = fmt::format("[send] via NET/IB/{}{}", port - ports.begin(),
                        proxy.has_gpudirect ? "/GDRDMA" : "");
  }
  log_line(fmt::format("INFO Channel 00/0 : {}[0] -> {}[0] {}", group.rank,
                       (group.rank + 1) % group.size(), route));
}

std::vector<std::string> from_every_rank(ncclComm& group, const std::string& own) {
  std::vector<std::string> all;
  wait_until(swap_with_all(
      group, [&] { return own; }, [&](const std::vector<std::string>& got) { all = got; }));
  return all;
}

ncclResult_t connect_ranks(ncclComm& group) {
  const auto ports = usable_ports();
  if (ports.empty() && nccl_setting("NCCL_NET") == "IB") {
    return warn(ncclInvalidUsage, "Failed to initialize any NET plugin");
  }
  log_network(ports);
  std::vector<RankDescription> ranks;
  std::set<std::pair<std::string, std::string>> places;
  for (const std::string& text : from_every_rank(group, nlohmann::json(describe_rank()).dump())) {
    const RankDescription& rank = ranks.emplace_back(nlohmann::json::parse(text));
    if (!places.emplace(rank.host, rank.gpu_uuid).second) {
      return warn(ncclInvalidUsage, "Duplicate GPU detected");
    }
  }
  group.model.emplace(std::move(ranks), group.rank);
  log_route(group, ports);
  return ncclSuccess;
}

ncclComm* split_off(ncclComm& group, int colour) {
  const std::string own = std::to_string(colour);
  const auto colours = from_every_rank(group, own);
  ncclComm& part = new_communicator();
  // Every rank has sent itself as many messages, which tells one split from the next.
  part.id = scramble(scramble(group.id + 1) + group.sent[group.rank]);
  std::vector<RankDescription> ranks;
  for (int peer = 0; peer < group.size(); ++peer) {
    if (colours[peer] == own) {
      part.rank += peer < group.rank ? 1 : 0;
      part.processes.push_back(group.processes[peer]);
      ranks.push_back(group.model->ranks()[peer]);
    }
  }
  part.model.emplace(std::move(ranks), part.rank);
  return &part;
}

ncclResult_t check_ready(const ncclComm* group) {
  if (group == nullptr || group->unfinished || group->is_aborted) {
    return warn(ncclInvalidArgument, "the communicator was used while it was not ready");
  }
  return group->async_error;
}

}  // namespace

MessageId next_message_to(ncclComm& group, int peer) {
  return {.communicator = group.id,
          .sender = static_cast<std::uint32_t>(group.rank),
          .number = group.sent[peer]++};
}

MessageId next_message_from(ncclComm& group, int peer) {
  return {.communicator = group.id,
          .sender = static_cast<std::uint32_t>(peer),
          .number = group.received[peer]++};
}

Step swap_with_all(ncclComm& group, std::function<std::string()> own,
                   std::function<void(const std::vector<std::string>&)> use) {
  std::vector<MessageId> outgoing;
  std::vector<MessageId> incoming;
  for (int peer = 0; peer < group.size(); ++peer) {
    outgoing.push_back(next_message_to(group, peer));
    incoming.push_back(next_message_from(group, peer));
  }
  return [&group, own = std::move(own), use = std::move(use), outgoing, incoming,
          all = std::vector<std::string>()]() mutable {
    if (!outgoing.empty()) {
      const std::string bytes = own();
      for (int peer = 0; peer < group.size(); ++peer) {
        post(group.processes[peer], outgoing[peer], bytes);
      }
      outgoing.clear();
    }
    while (all.size() < incoming.size()) {
      auto bytes = take(incoming[all.size()]);
      if (!bytes) {
        return false;
      }
      all.push_back(std::move(*bytes));
    }
    use(all);
    return true;
  };
}

ncclResult_t make_call(ncclComm& group, std::function<ncclResult_t()> call) {
  if (const ncclResult_t state = check_ready(&group); state != ncclSuccess) {
    return state;
  }
  if (group.is_blocking) {
    return call();
  }
  group.unfinished = std::move(call);
  group.polls_left = kPollsInProgress;
  return ncclInProgress;
}

ncclResult_t warn(ncclResult_t result, const std::string& message) {
  last_warning() = message;
  log_line("WARN " + message);
  return result;
}

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  static const std::map<ncclResult_t, const char*> texts = {
      {ncclUnhandledCudaError, "unhandled cuda error"},
      {ncclInvalidArgument, "invalid argument"},
      {ncclInvalidUsage, "invalid usage"},
      {ncclRemoteError, "remote process exited or there was a network error"},
      {ncclInProgress, "NCCL operation in progress"}};
  return texts.contains(result) ? texts.at(result) : "unhandled system error";
}

const char* ncclGetLastError(ncclComm_t /*group*/) { return last_warning().c_str(); }

ncclResult_t ncclGetVersion(int* version) {
  *version = node().value("nccl", 22809);
  return ncclSuccess;
}

// It names the folder of the ranks' mailboxes.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = host_root() / "nccl-XXXXXX";
  pattern.copy(id->internal, sizeof(id->internal) - 1);
  return ::mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  open_mailbox(id.internal, rank);
  ncclComm& group = new_communicator();
  group.rank = rank;
  for (int peer = 0; peer < size; ++peer) {
    group.processes.push_back(peer);
  }
  *made = &group;
  return make_call(group, [&group] { return connect_ranks(group); });
}

ncclResult_t ncclCommSplit(ncclComm_t group, int colour, int /*key*/, ncclComm_t* part,
                           ncclConfig_t* /*config*/) {
  *part = nullptr;
  return make_call(*group, [=] {
    *part = split_off(*group, colour);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t group) { return check_ready(group); }

// It leaves a file in the node's folder, by which a test sees that the rank stopped its kernels.
ncclResult_t ncclCommAbort(ncclComm_t group) {
  group->is_aborted = true;
  std::ofstream(host_root() / fmt::format("gpu{}-aborted", current_gpu())) << group->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t group, int* rank) {
  *rank = group != nullptr ? group->rank : -1;
  return check_ready(group);
}

ncclResult_t ncclCommCount(ncclComm_t group, int* count) {
  *count = group != nullptr ? group->size() : -1;
  return check_ready(group);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t group, ncclResult_t* state) {
  if (group == nullptr || group->is_aborted) {
    return check_ready(group);
  }
  if (group->unfinished && --group->polls_left == 0) {
    const ncclResult_t result = std::exchange(group->unfinished, {})();
    group->async_error = group->async_error == ncclSuccess ? result : group->async_error;
  }
  *state = group->unfinished ? ncclInProgress : group->async_error;
  return ncclSuccess;
}

}  // extern "C"
}  // namespace fabricbench::emulated
