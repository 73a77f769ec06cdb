// Runs the real programs, as a user would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <functional>
#include <list>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/process/subprocess.h"

namespace fabricbench {

using Json = nlohmann::json;
using Variables = std::map<std::string, std::string>;
using ::testing::HasSubstr;

fs::path build_directory();
void write_text(const fs::path& path, const std::string& text);
// Polls for up to 30 s.
bool eventually(const std::function<bool()>& condition);
// False too for a zombie.
bool is_running(pid_t pid);
// "KIND PART" of each finding that counts toward the verdict.
std::vector<std::string> faults_in(const Json& result);

struct Finished {
  int exit_code = -1;
  std::string out;
  std::string err;

  Json json() const { return Json::parse(out); }
};

// Killed when it goes out of scope.
class Process {
 public:
  Process(const std::vector<std::string>& command, const Variables& variables,
          const fs::path& output_stem);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  Finished wait();
  std::string err() const;
  pid_t pid() const { return process_->pid(); }

 private:
  fs::path output_stem_;
  std::optional<Subprocess> process_;
};

// A test with a directory of its own, which holds the default store and all temporary files.
class ProgramTest : public ::testing::Test {
 protected:
  ProgramTest();

  fs::path path(const std::string& name) const { return directory_.path() / name; }
  Process& start_command(const std::vector<std::string>& command, Variables variables = {});
  // `arguments` are split at spaces. `prefix` is a command to run fabricbench under.
  Process& start(const std::string& arguments, const Variables& variables = {},
                 const std::string& prefix = "");
  Finished run(const std::string& arguments, const Variables& variables = {});
  // The document that a command prints, checking its exit code.
  Json run_json(const std::string& arguments, int exit_code, const Variables& variables = {});

  // Sets the address and options that the methods below, and client(), use.
  Process& start_controller(const std::string& listen = "127.0.0.1:0",
                            const std::string& security = "--insecure",
                            const std::string& options = "");
  Process& start_agent(const std::string& name, const std::string& options = "",
                       const Variables& variables = {}, const std::string& prefix = "");
  void wait_for_nodes(size_t count);
  // Starts support/test_server.py, and gives its URL.
  Process& start_test_server(std::string& url);
  const std::string& address() const { return address_; }
  std::string client() const { return " --controller " + address_ + " " + security_; }
  std::string submit(const std::string& arguments);
  // Waits for the run's end.
  Json show(const std::string& id, int exit_code) {
    return run_json("show --wait " + id + client(), exit_code);
  }
  void use_security(const std::string& options) { security_ = options; }

  // The workers and PMIx servers that this test has caused and that are still there.
  std::vector<pid_t> workers() const;

 private:
  TemporaryDirectory directory_{"/tmp", "fb-test-"};
  std::list<Process> processes_;
  std::string address_;
  std::string security_;
};

}  // namespace fabricbench
