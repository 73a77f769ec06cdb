#include "tests/support/nccl_logs.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

class LeftOutNodes : public ProgramTest {
 protected:
  LeftOutNodes() { write_text(path("topology.conf"), "SwitchName=leaf Nodes=n[1-4]\n"); }

  std::string topology() const { return " --topology " + path("topology.conf").string(); }
};

TEST_F(LeftOutNodes, ARunNamesThoseThatNeverConnectedOrThatItsSelectorDropped) {
  start_controller("127.0.0.1:0", "--insecure", topology());
  start_agent("n1", "--label rack=a");
  start_agent("n2", "--label rack=b");
  wait_for_nodes(2);
  const std::string command = "run memory_test --set size=1M" + client();
  EXPECT_THAT(run(command).out, HasSubstr("n[3-4]"));
  const Json strict = run_json(command + " --strict", 3);
  EXPECT_EQ(strict["manifest"]["unconnected_nodes"], Json({"n3", "n4"}));
  EXPECT_THAT(run_json("rerun 2" + client(), 3)["unmeasured"].dump(), HasSubstr("n[3-4]"));

  const Json chosen = run_json(command + " --strict --nodes n1,n2 --selector rack=a", 0);
  EXPECT_EQ(chosen["manifest"]["deselected_nodes"], Json({"n2"}));
  EXPECT_THAT(chosen["notes"].dump(), HasSubstr("the job names n2"));
}

TEST_F(LeftOutNodes, AnOptionalStepThatTheWorkerCannotDoIsANote) {
  write_text(path("job.yaml"),
             "benchmarks:\n- {name: memory_test, params: {size: 1M}}\n"
             "- {name: gemm, backend: cpu, optional: true, params: {dtype: fp8, shape: 64}}");
  const Json result = run_json("run " + path("job.yaml").string(), 0);
  EXPECT_THAT(result["notes"].dump(), HasSubstr("gemm was left out on"));
  EXPECT_EQ(result["tasks"][1]["reason_code"], "unsupported");
}

TEST_F(LeftOutNodes, AnImportNamesThoseThatHaveNoLog) {
  for (const auto& [first, second] : {std::pair("n1", "n2"), {"n1", "n3"}, {"n2", "n3"}}) {
    write_text(path(fmt::format("logs/{}-{}.log", first, second)), pair_log(first, second, 45));
  }
  const std::string command = "import " + path("logs").string();
  run_json(command + " --strict", 0);
  EXPECT_THAT(run_json(command + topology(), 0)["notes"].dump(),
              HasSubstr("no log names them: n4"));
  EXPECT_THAT(run_json(command + topology() + " --strict", 3)["unmeasured"].dump(),
              HasSubstr("n4"));
}

}  // namespace
}  // namespace fabricbench
