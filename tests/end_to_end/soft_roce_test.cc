// The fabric suite over real RDMA verbs, in four Soft-RoCE guests. tests/verbs.sh runs it.
#include <csignal>

#include "tests/support/routed_cluster.h"

namespace fabricbench {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// An emulated CPU fills a link of 20 Mbit/s, and takes seconds to start a worker.
constexpr const char* kForGuests =
    " --nodes h[1-3,5] --set budget=2s --set start_timeout=60s --set size=2M";

class SoftRoce : public RoutedCluster {
 protected:
  void SetUp() override {
    if (!environment_variable("ROCE_GUEST")) {
      GTEST_SKIP() << "run tests/verbs.sh";
    }
    for (int i = 1; i <= 3; ++i) {
      for (const std::string& link :
           {fmt::format("h{}", (2 * i) - 1), fmt::format("h{}", 2 * i),
            fmt::format("leaf{}-spine1", i), fmt::format("leaf{}-spine2", i),
            fmt::format("leaf{}-spine3", i)}) {
        change_fabric(fmt::format("rate {} 20mbit", link));
      }
    }
    start_controller("10.62.0.254:0");
  }

  // A guest takes longer to boot than eventually() waits.
  void wait_for_guests(const std::string& state, int count) {
    const auto is_so = [&] {
      return std::ranges::count(
                 run_json("nodes" + client(), 0).at("nodes").get<std::vector<Json>>(), state,
                 [](const Json& node) { return node.value("state", ""); }) == count;
    };
    ASSERT_TRUE(eventually(is_so) || eventually(is_so) || eventually(is_so));
  }

  Process& boot(int host, const std::string& options = "", const Variables& variables = {}) {
    return start_agent(fmt::format("h{}", host), "--interface rxe0 " + options, variables,
                       fmt::format(SOURCE_DIR "/tests/support/roce_guest.sh {} {}",
                                   *environment_variable("ROCE_GUEST"), host));
  }
};

TEST_F(SoftRoce, ASlowCableASlowNicAndACorruptedBufferAreNamed) {
  boot(1);
  const Process& second = boot(2);
  boot(3);
  boot(5);
  wait_for_guests("ready", 4);
  const std::string options = slurm_topology() + kForGuests;
  EXPECT_THAT(diagnose(options, 0), IsEmpty());
  EXPECT_EQ(result()["fabrics"][0]["transport"], "verbs");
  EXPECT_EQ(result()["fabrics"][0]["coverage"]["cables"]["tested"], 9);

  damage("rate leaf1-spine2 5mbit", "rate leaf1-spine2 20mbit");
  EXPECT_THAT(diagnose(options, 1), ElementsAre("cable leaf1:10.61.12.0 - 10.61.12.1"));
  mend();

  damage("rate h2 10mbit", "rate h2 20mbit");
  EXPECT_THAT(diagnose(options, 1), ElementsAre("nic h2/rxe0:1"));
  EXPECT_EQ(finding("nic")["intermittent"], false);
  mend();

  second.signal(SIGKILL);
  wait_for_guests("offline", 1);
  boot(2, "--worker-dir " + (build_directory() / "tests/faulty").string(),
       {{"FAULT", "flip fill all"}});
  wait_for_guests("ready", 4);
  EXPECT_THAT(diagnose(options, 1), ElementsAre("nic h2/rxe0:1"));
  EXPECT_EQ(result()["verdict"], "fail");
  EXPECT_THAT(finding("nic").value("summary", ""), HasSubstr("wrong data"));
}

}  // namespace
}  // namespace fabricbench
