// What an agent asks of a task, whichever benchmark it runs.
#pragma once

#include <string>

#include "domain/backend.h"
#include "proto/worker_pipe.pb.h"

namespace fabricbench {

bool spans_nodes(const pb::TaskSpec& task);

// What joins its workers. None unless it is a collective, or a probe with the collective library.
Transport task_transport(const pb::TaskSpec& task);

// Whose worker program runs it. A probe that needs no GPU takes the host's, which starts sooner.
pb::Backend worker_backend(const pb::TaskSpec& task);

// The job says so, or the node is only borrowed for it.
bool yields_to_tenants(const pb::TaskSpec& task, const std::string& node);

// Whether it runs a program that this node's operator has registered.
bool is_custom_task(const pb::TaskSpec& task, const pb::Inventory& inventory);

// The one NIC that a fabric probe may use on this node. Empty for any other task.
std::string pinned_interface(const pb::TaskSpec& task, const std::string& node);

// Whether its workers get SIGTERM, and a moment to act on it, before they are killed.
bool needs_notice_to_stop(const pb::TaskSpec& task);

}  // namespace fabricbench
