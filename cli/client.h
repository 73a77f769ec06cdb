#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/endpoint.h"
#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// The Controller service, with its statuses thrown as Errors. Safe to share between threads.
class Client {
 public:
  explicit Client(Endpoint controller);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  pb::RunSummary submit(const pb::SubmitRequest& request) const;
  pb::Run plan(const pb::SubmitRequest& request) const;
  pb::RunSummary import_logs(const std::vector<pb::ImportPart>& parts) const;
  // Returns the run's id once it has ended. Rides out a restart of the controller.
  std::string watch(const std::string& run,
                    const std::function<void(const pb::RunProgress&)>& on_progress) const;
  pb::Run show(const std::string& run) const;
  pb::RunSummary cancel(const std::string& run) const;
  pb::RunList runs(std::uint32_t limit) const;
  pb::NodeList nodes() const;
  pb::NodeList forget_nodes(const std::string& host_list) const;

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace fabricbench
