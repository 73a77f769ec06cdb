// A fault that the inventory of a node's ports showed, from its finding to its repair.
#include "controller/history/faults.h"
#include "tests/support/made_up_ports.h"
#include "tests/support/nights.h"

namespace fabricbench {
namespace {

class RailRepair : public ::testing::Test {
 protected:
  // A GEMM run on nodes with these ports. Gives the parts whose faults are open after it.
  std::vector<std::string> open_after(const std::vector<std::string>& ports) {
    const int nodes = static_cast<int>(ports.size());
    pb::Run run = gemm_night(++runs_, nodes, 1, [](int, int) { return 700; });
    for (int node = 0; node < nodes; ++node) {
      const TemporaryDirectory root("/tmp", "fb-test-");
      lay_out_ports(root.path(), ports[node], "MT4129");
      read_rails(root.path(), {}, inventory_at(run, node));
    }
    analyze(run);
    std::vector<std::string> parts;
    for (const pb::Fault& fault : track_faults(run, open_, {}).to_save) {
      std::erase_if(open_, [&](const pb::Fault& old) {
        return same_part(old.part_identity(), fault.part_identity());
      });
      if (!fault.has_resolved_run()) {
        open_.push_back(fault);
      }
    }
    parts.reserve(open_.size());
    for (const pb::Fault& fault : open_) {
      parts.push_back(fault.finding().part());
    }
    return parts;
  }

  static constexpr const char* kSound = "i400 i400 i400 i400";

 private:
  int runs_ = 0;
  std::vector<pb::Fault> open_;
};

TEST_F(RailRepair, ARunOnTheNodeAloneClearsEachFaultOnceItIsMended) {
  for (const char* broken : {"i400 i400 i400 i-", "i400 i400 i400 i200", "i400 i400 i400"}) {
    SCOPED_TRACE(broken);
    const std::vector<std::string> faults = open_after({broken, kSound, kSound});
    ASSERT_EQ(faults.size(), 1);
    EXPECT_EQ(open_after({broken}), faults);
    EXPECT_EQ(open_after({broken, broken}).front(), faults.front());
    open_after({broken, kSound});
    EXPECT_EQ(open_after({"i200 i200 i200"}), faults)
        << "nothing stands out, and nothing is mended";
    EXPECT_THAT(open_after({kSound}), IsEmpty());
  }
}

TEST_F(RailRepair, ARailThatIsSlowerThanTheNodesOthersNeedsTheirSpeed) {
  ASSERT_THAT(open_after({"i400 i200 i400 i400"}), ElementsAre("n1/mlx5_1:1"));
  EXPECT_THAT(open_after({"i200 i200 i200 i200"}), ElementsAre("n1/mlx5_1:1"));
  EXPECT_THAT(open_after({kSound}), IsEmpty());
}

}  // namespace
}  // namespace fabricbench
