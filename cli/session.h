// What the client commands share: finding a controller or a store, and printing.
#pragma once

#include <memory>
#include <string>

#include "cli/client.h"
#include "common/files.h"

namespace fabricbench {

// The exit codes are a contract with scripts.
inline constexpr int kExitPass = 0;
inline constexpr int kExitFault = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInconclusive = 3;

struct ClientOptions {
  // No address: work on the store.
  Endpoint controller;
  // Empty: the default.
  std::string store;
  std::string format = "table";

  bool is_remote() const { return !controller.address.empty(); }
  fs::path store_path() const;
};

// The controller that was named, or else the one that a `run` in progress has on the store. Null
// if there is neither.
std::unique_ptr<Client> find_controller(const ClientOptions& options);

// Writes `message` as JSON, or else what `render` gives, to stdout. Throws if that fails.
void print_result(const ClientOptions& options, const google::protobuf::Message& message,
                  const std::function<std::string()>& render);
// Prints the run and returns the exit code of its verdict.
int print_run(const ClientOptions& options, pb::Run run);

// Shows progress until the run ends, and returns its id.
std::string wait_for_run(const Client& client, const std::string& run);

}  // namespace fabricbench
