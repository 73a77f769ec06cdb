#include "tests/support/programs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {

fs::path build_directory() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

void write_text(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

bool eventually(const std::function<bool()>& condition) {
  for (const auto start = Clock::now(); seconds_since(start) < 30;) {
    if (condition()) {
      return true;
    }
    sleep_for(std::chrono::milliseconds(20));
  }
  return false;
}

bool is_running(pid_t pid) {
  const auto stat = read_attribute(fmt::format("/proc/{}/stat", pid));
  return stat && !split(*stat, ")").back().starts_with('Z');
}

std::vector<std::string> faults_in(const Json& result) {
  std::vector<std::string> faults;
  for (const Json& finding : result.value("findings", Json::array())) {
    if (finding["severity"] != "info") {
      faults.push_back(finding["kind"].get<std::string>() + " " +
                       finding["part"].get<std::string>());
    }
  }
  return faults;
}

Process::Process(const std::vector<std::string>& command, const Variables& variables,
                 const fs::path& output_stem)
    : output_stem_(output_stem) {
  Environment environment = current_environment();
  environment.erase("FABRICBENCH_CONTROLLER");
  environment.erase("FABRICBENCH_CREDENTIALS");
  for (const auto& [name, value] : variables) {
    environment[name] = value;
  }
  // env looks for the program on the PATH that the test gives, and exits 127 if there is none.
  std::vector<std::string> arguments = {"env"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  const auto create = [&](const char* suffix) {
    return FileDescriptor(
        ::open((output_stem.string() + suffix).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  };
  const FileDescriptor out = create(".out");
  const FileDescriptor err = create(".err");
  // In the test's group, so that whatever interrupts the test ends it too.
  process_.emplace(arguments, SpawnOptions{.environment = environment,
                                           .output = out.get(),
                                           .errors = err.get(),
                                           .group = ProcessGroup::callers});
}

Process::~Process() {
  signal(SIGKILL);
  process_->wait();
}

void Process::signal(int number) const { process_->send_signal(number); }

Finished Process::wait() {
  const ExitStatus status = process_->wait();
  return {.exit_code = status.signal ? -*status.signal : status.code,
          .out = read_file(output_stem_.string() + ".out", kGiB),
          .err = err()};
}

std::string Process::err() const { return read_file(output_stem_.string() + ".err", kGiB); }

ProgramTest::ProgramTest() { fs::create_directories(path("tmp")); }

Process& ProgramTest::start_command(const std::vector<std::string>& command, Variables variables) {
  variables["XDG_STATE_HOME"] = path("state");
  variables["TMPDIR"] = path("tmp");
  return processes_.emplace_back(command, variables,
                                 path(fmt::format("process{}", processes_.size())));
}

Process& ProgramTest::start(const std::string& arguments, const Variables& variables,
                            const std::string& prefix) {
  std::vector<std::string> command = words(prefix);
  command.push_back(build_directory() / "bin/fabricbench");
  std::ranges::copy(words(arguments), std::back_inserter(command));
  return start_command(command, variables);
}

Finished ProgramTest::run(const std::string& arguments, const Variables& variables) {
  return start(arguments, variables).wait();
}

Json ProgramTest::run_json(const std::string& arguments, int exit_code,
                           const Variables& variables) {
  const Finished finished = run(arguments + " --format json", variables);
  const Json document = Json::parse(finished.out, nullptr, false);
  EXPECT_EQ(finished.exit_code, exit_code)
      << arguments << "\n"
      << finished.err
      << (document.is_object() ? document.value("findings", Json()).dump(1) +
                                     document.value("unmeasured", Json()).dump(1)
                               : "");
  return finished.json();
}

Process& ProgramTest::start_controller(const std::string& listen, const std::string& security,
                                       const std::string& options) {
  Process& controller = start(fmt::format("controller --listen {} --db {} {} {}", listen,
                                          path("cluster.db").string(), security, options));
  const std::string marker = "listening on ";
  EXPECT_TRUE(eventually([&] { return controller.err().find(marker) != std::string::npos; }))
      << controller.err();
  address_ = split(split(controller.err(), marker).back(), ",").front();
  security_ = security;
  return controller;
}

Process& ProgramTest::start_agent(const std::string& name, const std::string& options,
                                  const Variables& variables, const std::string& prefix) {
  const char* backend = options.find("--backend") == std::string::npos ? "--backend cpu" : "";
  const bool dials_by_itself = options.find("--controller") != std::string::npos;
  return start(fmt::format("agent --name {} {} {} {}", name, backend, options,
                           dials_by_itself ? "" : client()),
               variables, prefix);
}

void ProgramTest::wait_for_nodes(size_t count) {
  ASSERT_TRUE(eventually([&] {
    const Json nodes = run_json("nodes" + client(), 0)["nodes"];
    return std::ssize(nodes) - std::ranges::count(nodes, "offline",
                                                  [](const Json& node) { return node["state"]; }) ==
           static_cast<std::ptrdiff_t>(count);
  }));
}

Process& ProgramTest::start_test_server(std::string& url) {
  Process& server = start_command({"python3", SOURCE_DIR "/tests/support/test_server.py"});
  EXPECT_TRUE(eventually([&] { return server.err().ends_with('\n'); }));
  url = "http://127.0.0.1:" + trim(server.err());
  return server;
}

std::string ProgramTest::submit(const std::string& arguments) {
  return run_json("run " + arguments + " --detach" + client(), 0)["id"];
}

std::vector<pid_t> ProgramTest::workers() const {
  std::vector<pid_t> found;
  for (const std::string& name : list_directory("/proc")) {
    const fs::path folder = fs::path("/proc") / name;
    if (to_count(name) &&
        read_attribute(folder / "comm").value_or("").starts_with("fabricbench-") &&
        read_attribute(folder / "environ").value_or("").find(path("state").string()) !=
            std::string::npos) {
      found.push_back(std::stoi(name));
    }
  }
  return found;
}

}  // namespace fabricbench
