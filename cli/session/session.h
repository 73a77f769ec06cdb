// What the client commands share: finding a controller or a store, and printing.
#pragma once

#include <memory>
#include <string>

#include "cli/session/client.h"
#include "common/files.h"
#include "report/text/run_report.h"

namespace fabricbench {

// The exit codes are a contract with scripts.
inline constexpr int kExitPass = 0;
inline constexpr int kExitFault = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInconclusive = 3;

struct ClientOptions {
  // No address: work on the store.
  Endpoint controller;
  bool controller_is_from_environment = false;
  // Empty: the default.
  std::string store;
  std::string format = "table";

  bool is_remote() const { return !controller.address.empty(); }
  fs::path store_path() const;
};

// The controller that was named, or else the one that a `run` in progress has on the store. Null
// if there is neither.
std::unique_ptr<Client> find_controller(const ClientOptions& options);

// From the controller that was named, or else from the store. It lasts as long as the process,
// since freeing a large run takes longer than printing it.
const pb::Run& fetch_run(const ClientOptions& options, const std::string& run);

// Throws bad_input unless write_output can write there. Call it before any long work.
void require_writable(const std::string& file);
// To that file, all at once; to stdout if the name is empty or "-". Throws if that fails.
void write_output(const std::string& file, const std::string& text);

// Writes `message` to stdout in the chosen format, for which a table is what `render` gives.
void print_result(const ClientOptions& options, const google::protobuf::Message& message,
                  const std::function<std::string()>& render);
// The run in any format that there is for one.
std::string format_run(const pb::Run& run, const std::string& format, Colour colour = Colour::off);

int exit_code_of(pb::Verdict verdict);
// Prints the run and returns the exit code of its verdict.
int print_run(const ClientOptions& options, pb::Run run);

// Shows progress until the run ends, and returns its id.
std::string wait_for_run(const Client& client, const std::string& run);

// Takes memory in huge pages from now on, which is faster and would waste a service's memory.
void expect_large_run();

}  // namespace fabricbench
