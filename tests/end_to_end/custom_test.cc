#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "common/text.h"
#include "tests/support/emulated_node.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

class Custom : public ProgramTest {
 protected:
  // The program is a shell script with that body.
  std::string config(const std::string& script, const std::string& more = "") {
    // Only a program that sleeps may meet its limit, however slow the machine is.
    const std::string time_limit = script.find("sleep") == std::string::npos ? "120s" : "3s";
    write_text(path("program.sh"), script);
    write_text(path("agent.yaml"), R"(benchmarks:
  mine:
    command: [sh, "{dir}/program.sh", "{mode}"]
    params:
      mode: {type: choice, choices: [fast, Slow], default: fast}
      size: {type: size, default: 1K, max: 1M}
    metrics:
      rate_per_s: {better: higher, peer_tolerance: 10%}
    time_limit: )" + time_limit + "\n" +
                                       more);
    return " --config " + path("agent.yaml").string();
  }
};

TEST_F(Custom, GetsTypedParametersAndTorchrunsVariables) {
  const std::string options = config(
      R"(echo noise; echo "{\"rate_per_s\": $FABRICBENCH_PARAM_SIZE, \"params\": {\"saw\": \"$1 $RANK/$WORLD_SIZE $LOCAL_RANK $MASTER_ADDR\", \"port\": $MASTER_PORT}}")",
      "    distributed: true\n");
  start_controller();
  start_agent("n1", options);
  start_agent("n2", options);
  start_agent("n3");
  wait_for_nodes(3);
  EXPECT_THAT(run("benchmarks mine" + client()).out, HasSubstr("One of fast, Slow"));
  EXPECT_EQ(run("run mine --set mode=;reboot" + client()).exit_code, 2);
  EXPECT_EQ(run("run mine --set size=2M" + client()).exit_code, 2);
  const Json result = run_json("run mine --set mode=slow --set size=4K" + client(), 3);
  EXPECT_THAT(result["unmeasured"].dump(),
              HasSubstr("n3: unsupported: its agent has not registered"));
  const Json points = result["tasks"][1]["points"];
  EXPECT_EQ(points[0]["metrics"]["rate_per_s"], 4096);
  EXPECT_EQ(points[1]["params"]["saw"], "Slow 1/2 0 127.0.0.1");
  EXPECT_EQ(points[0]["params"]["port"], points[1]["params"]["port"]);
}

TEST_F(Custom, AProgramThatMisbehavesFailsWithAReason) {
  for (const auto& [script, reason] : std::map<std::string, std::string>{
           {R"(echo '{"rate_per_s": 1}'; kill -SEGV $$)", "killed by signal 11"},
           {"exit 4", "exited with status 4"},
           {"sleep 600 & sleep 600", "did not end within its time_limit"},
           {"yes", "flooded its output"},
           {"yes >&2", "flooded its output"},
           {R"(yes '{"rate_per_s": 1}')", "more than 1000 results"},
           {"echo garbage", "no line of JSON"},
           {"echo '{oops'", "not JSON"},
           {R"(echo '{"other": 1}')", "not one of its declared metrics"},
           {R"(echo '{"rate_per_s": "fast"}')", "not a number"}}) {
    const Json task = run_json("run mine --backend cpu" + config(script), 3)["tasks"][0];
    EXPECT_EQ(task["status"], "failed") << script;
    EXPECT_THAT(task["reason"], HasSubstr(reason));
    EXPECT_EQ(task["points"].size(), 0);
  }
  for (const std::string ending : {"exit 1", "kill -SEGV $$", "echo '{oops'"}) {
    EXPECT_EQ(run_json("run mine --backend cpu" + config(R"(echo '{"wrong": 2}'; )" + ending),
                       1)["verdict"],
              "fail")
        << ending;
  }
}

// A program with a child in its own group and an orphan in another session, as torchrun's workers
// are. It writes the pids of all three, and then its parent's.
class CustomTree : public Custom {
 protected:
  std::string tree(const std::string& ending = "wait") {
    fs::remove(path("pids"));
    return config(fmt::format(R"(cd {}
        tail -f /dev/null & child=$!
        orphan=$(setsid tail -f /dev/null >/dev/null & echo $!)
        echo $$ $child $orphan $PPID >draft; mv draft pids
        {})",
                              path("").string(), ending));
  }

  std::vector<pid_t> pids() const {
    EXPECT_TRUE(eventually([&] { return fs::exists(path("pids")); }));
    std::vector<pid_t> found;
    for (const std::string& pid : words(read_attribute(path("pids")).value_or(""))) {
      found.push_back(std::stoi(pid));
    }
    return found;
  }

  static void expect_gone(const std::vector<pid_t>& tree, const std::string& when) {
    if (!eventually([&] { return std::ranges::none_of(tree, is_running); })) {
      ADD_FAILURE() << "a process survived " << when;
      for (const pid_t pid : tree) {
        ::kill(pid, SIGKILL);
      }
    }
  }
};

TEST_F(CustomTree, NothingOutlivesAKilledRunOrTheProgramsOwnEnd) {
  const Process& local_run = start("run mine --backend cpu" + tree());
  const std::vector<pid_t> started = pids();
  local_run.signal(SIGKILL);
  expect_gone(started, "a killed run");

  run_json("run mine --backend cpu" + tree(R"(echo '{"rate_per_s": 1}')"), 0);
  EXPECT_TRUE(std::ranges::none_of(pids(), is_running));
}

TEST_F(CustomTree, NothingOutlivesACancelOrAKilledWorkerGuardOrAgent) {
  start_controller();
  const Process& agent = start_agent("n1", tree());
  wait_for_nodes(1);
  std::string id;
  std::vector<pid_t> started;
  const auto strike = [&](const std::string& what, const std::function<void()>& blow) {
    fs::remove(path("pids"));
    id = submit("mine");
    started = pids();
    ASSERT_EQ(started.size(), 4);
    blow();
    expect_gone(started, what);
  };
  const auto reason_code = [&] {
    return show(id, 3)["tasks"][0]["rank_details"][0]["reason_code"];
  };
  strike("a cancel", [&] { run("cancel " + id + client()); });
  show(id, 3);
  strike("a killed worker", [&] { ::kill(workers().at(0), SIGKILL); });
  EXPECT_EQ(reason_code(), "worker_killed");
  strike("a killed guard", [&] { ::kill(started.back(), SIGKILL); });
  EXPECT_EQ(reason_code(), "benchmark_error");
  strike("a killed agent", [&] { agent.signal(SIGKILL); });
}

TEST_F(Custom, ADistributedProgramsFaultIsNotPinnedOnTheRankThatSawIt) {
  const Json result =
      run_json("run mine --backend cpu --local-agents 3" +
                   config(R"([ $RANK != 0 ] || echo '{"wrong": 2}')", "    distributed: true\n"),
               1);
  ASSERT_EQ(faults_in(result).size(), 1);
  EXPECT_EQ(result["findings"][0]["nodes"].size(), 3);
}

TEST_F(Custom, TheDcgmExampleBlamesHardwareOnlyForHardwaresFailures) {
  if (!can_emulate_gpus()) {
    GTEST_SKIP() << kCannotEmulate;
  }
  EmulatedNode node = emulate_node(path("node"), 1);
  node.variables["PATH"] = path("bin").string() + ":" + environment_variable("PATH").value_or("");
  for (const auto& [deployment, hardware, exit_code] : {std::tuple("Pass", "Pass", 0),
                                                        {"Pass", "Fail", 1},
                                                        {"Fail", "Skip", 3},
                                                        {"Skip", "Skip", 3}}) {
    Json report;
    for (const auto& [category, status] :
         {std::pair("Deployment", deployment), {"Hardware", hardware}}) {
      Json entry = {{"category", category}};
      entry["tests"][0]["results"][0]["status"] = status;
      report["DCGM Diagnostic"]["test_categories"].push_back(entry);
    }
    write_text(path("bin/dcgmi"), "#!/bin/sh\necho '" + report.dump() + "'\n");
    fs::permissions(path("bin/dcgmi"), fs::perms::owner_all);
    run_json("run dcgm_diag --config " SOURCE_DIR "/deploy/custom/agent.yaml" + node.options,
             exit_code, node.variables);
  }
}

TEST_F(Custom, EachGpuIsJudgedAgainstItsPeers) {
  if (!can_emulate_gpus()) {
    GTEST_SKIP() << kCannotEmulate;
  }
  const EmulatedNode node = emulate_node(path("node"), 4);
  const Json result = run_json(
      "run mine" + node.options +
          config(
              R"(case $CUDA_VISIBLE_DEVICES in *02) r=50;; *) r=100;; esac; echo "{\"rate_per_s\": $r}")",
              "    per: device\n"),
      1, node.variables);
  ASSERT_EQ(faults_in(result).size(), 1);
  EXPECT_THAT(faults_in(result)[0], ::testing::EndsWith("/gpu2"));
  EXPECT_GT(result["tasks"][0]["telemetry"].size(), 0);
}

}  // namespace
}  // namespace fabricbench
