#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/host_list.h"
#include "common/names.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// One agent's connection. The methods return at once, and do nothing after it has closed.
class AgentLink {
 public:
  AgentLink() = default;
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  virtual ~AgentLink() = default;

  virtual void send(std::shared_ptr<const pb::ToAgent> message) = 0;
  virtual void close(const Error& reason) = 0;
  // "ADDRESS:PORT", without brackets, for a TCP connection.
  virtual std::string peer() const = 0;
};

// Every node that has ever connected, and the connections of those that are connected now.
class NodeTable {
 public:
  void remember(pb::Node node);
  void forget(const std::string& name) { entries_.erase(name); }

  // The connection that this agent process had before, if the controller still holds it. Throws
  // if the Hello is not valid, or another agent is connected under its name.
  std::shared_ptr<AgentLink> check_hello(const pb::Hello& hello) const;
  void connect(const pb::Hello& hello, std::shared_ptr<AgentLink> link);
  void disconnect(const std::string& name);
  // Marks the connected nodes that are among these peers, until they connect again.
  std::vector<std::string> mark_unreachable(const std::set<std::string>& peers);

  // Null for a node that is offline.
  std::shared_ptr<AgentLink> link(const std::string& name) const;
  // Empty for a connection that was never accepted, or has been dropped.
  std::string name_of_link(const AgentLink* link) const {
    return lookup(names_, link).value_or("");
  }
  // Ready or offline; a name that is not known gives an offline node without an inventory.
  pb::Node describe(const std::string& name) const;
  std::vector<pb::Node> describe_all() const;

 private:
  struct Entry {
    pb::Node node;
    std::string instance;
    std::shared_ptr<AgentLink> link;
  };

  std::map<std::string, Entry, NaturalOrder> entries_;
  std::map<const AgentLink*, std::string> names_;
};

}  // namespace fabricbench
