// What the controller makes of the rails that agents find on made-up nodes.
#include <gmock/gmock.h>

#include "domain/blame_tuning.h"
#include "engine/analysis/analysis.h"
#include "tests/support/made_up_ports.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

class RailFindings : public ::testing::Test {
 protected:
  using Faults = std::vector<std::string>;

  fs::path root(int node) const { return directory_.path() / std::to_string(node); }

  // A run on nodes whose roots have been laid out, with every task ending well.
  pb::Run play(
      const std::string& benchmark, int nodes, int gpus,
      const std::function<void(pb::Run&)>& adjust = [](pb::Run&) {}) const {
    pb::Run run = test_run("benchmarks: [" + benchmark + "]", nodes, gpus);
    for (int node = 0; node < nodes; ++node) {
      if (!hca_.empty()) {
        (*inventory_at(run, node).mutable_environment())["NCCL_IB_HCA"] = hca_;
      }
      read_rails(root(node + 1), addresses_, inventory_at(run, node));
    }
    adjust(run);
    for (auto round = next_round(run); !round.empty(); round = next_round(run)) {
      run.set_rounds(round.front().round());
      for (pb::Task& task : round) {
        succeed(task);
        *run.add_tasks() = std::move(task);
      }
    }
    run.set_state(pb::RUN_STATE_FINISHED);
    analyze(run);
    return run;
  }

  void lay_out_nodes(const std::vector<std::string>& nodes, const std::string& card = "MT4129") {
    for (size_t i = 0; i < nodes.size(); ++i) {
      lay_out_ports(root(static_cast<int>(i) + 1), nodes[i], card);
    }
  }

  void set_hca(const std::string& value) { hca_ = value; }

  void add_pci_trees(int nodes, int gpus, int ports) {
    for (int node = 1; node <= nodes; ++node) {
      addresses_ = put_beside_gpus(root(node), gpus, ports);
    }
  }

  // As a reboot without the card leaves a node: each later device has the name before its own.
  void lose_card(int node, int lost, int devices) const {
    remove_rdma_device(root(node), fmt::format("mlx5_{}", lost));
    const fs::path folder = root(node) / "sys/class/infiniband";
    for (int i = lost + 1; i < devices; ++i) {
      fs::rename(folder / fmt::format("mlx5_{}", i), folder / fmt::format("mlx5_{}", i - 1));
    }
  }

  static void expect_one_probe_for_a_gpu(const pb::Run& run) {
    std::set<std::pair<std::uint32_t, std::string>> uses;
    for (const pb::Task& task : run.tasks()) {
      for (const pb::Rank& rank : task.rank_details()) {
        EXPECT_TRUE(uses.emplace(task.round(), rank.gpu_uuid()).second) << rank.gpu_uuid();
      }
    }
  }

 private:
  static void succeed(pb::Task& task) {
    task.set_status(pb::TASK_STATUS_OK);
    for (pb::Rank& rank : *task.mutable_rank_details()) {
      rank.set_status(pb::TASK_STATUS_OK);
      rank.set_elapsed_s(1);
    }
    if (task.has_rail()) {
      for (const char* direction : {"forward", "reverse"}) {
        pb::Point& point = *task.add_points();
        (*point.mutable_params())["direction"].set_text(direction);
        (*point.mutable_metrics())["bandwidth_gb_per_s"] = 46;
      }
    }
  }

  TemporaryDirectory directory_{"/tmp", "fb-test-"};
  std::vector<std::string> addresses_;
  std::string hca_;
};

TEST_F(RailFindings, ARailThatIsDownEverywhereFailsAnySuite) {
  lay_out_nodes(std::vector<std::string>(3, "i400 i- i400 i400 e-:MT4125"));
  EXPECT_EQ(faults_of(play("memory_test", 1, 0)), Faults{"nic n1/mlx5_1:1"});
  const pb::Run run = play("fabric_probe", 3, 4);
  EXPECT_EQ(faults_of(run), (Faults{"nic n1/mlx5_1:1", "nic n2/mlx5_1:1", "nic n3/mlx5_1:1"}));
  EXPECT_THAT(run.findings(0).action(), ::testing::HasSubstr("switch and the subnet manager"));
  EXPECT_EQ(std::ranges::count(run.tasks(), 1, &pb::Task::rail), 0);
  EXPECT_THAT(run.notes(),
              ::testing::Contains("left out of the rails of n[1-3]: mlx5_4:1 (it is "
                                  "MT4125 Ethernet, and the rails are MT4129 InfiniBand)"));
}

TEST_F(RailFindings, WithAllInfinibandDownNothingElseIsProbed) {
  lay_out_nodes(std::vector<std::string>(2, "i- e100:MT4125"));
  const pb::Run run = play("fabric_probe", 2, 0);
  EXPECT_EQ(run.verdict(), pb::VERDICT_FAIL);
  EXPECT_EQ(run.tasks_size(), 0);
}

TEST_F(RailFindings, NodesWhosePortsHaveOtherNamesAreAlike) {
  lay_out_nodes({"e400 e400 e100:MT4125 e-:MT4125", "e-:MT4125 e100:MT4125 e400 e400"});
  const pb::Run run = play("fabric_probe", 2, 2);
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(run.tasks(0).rank_details(0).interface(), "mlx5_0:1");
  EXPECT_EQ(run.tasks(0).rank_details(1).interface(), "mlx5_2:1");
}

TEST_F(RailFindings, ACardThatVanishesIsMissingAndTheOthersKeepTheirRails) {
  lay_out_nodes(std::vector<std::string>(3, times(5, "i400")));
  add_pci_trees(3, 4, 4);
  lose_card(2, 1, 5);
  const pb::Run run = play("fabric_probe", 3, 4);
  ASSERT_EQ(faults_of(run), Faults{"nic n2/rails"});
  EXPECT_EQ(run.findings(0).summary(),
            "rail 1 is missing, which on n1 is mlx5_1:1 (beside GPU 1); n2 has 3 of 4 rails");
  for (const pb::Task& task : run.tasks()) {
    EXPECT_EQ(task.rank_details(0).device(), task.rank_details(1).device());
  }
  lose_card(1, 3, 5);
  EXPECT_EQ(faults_of(play("memory_test", 1, 4)), Faults{"nic n1/rails"}) << "with no peer";
}

TEST_F(RailFindings, WithNoPciTreeAVanishedCardIsNamedOnlyIfTheNamesHaveNotShifted) {
  lay_out_nodes(std::vector<std::string>(3, times(4, "i400") + "e100:MT4125"));
  lose_card(2, 1, 5);
  remove_rdma_device(root(3), "mlx5_2");
  EXPECT_EQ(faults_of(play("fabric_probe", 3, 0)), (Faults{"nic n2/rails", "nic n3/mlx5_2:1"}));
}

TEST_F(RailFindings, TheDeclaredRailsAreNotFilledByAFrontEndPortButMayClaimASpare) {
  const auto declare_ten = [](pb::Run& draft) {
    for (int rail = 0; rail < 10; ++rail) {
      draft.mutable_manifest()->mutable_topology()->add_rails();
    }
  };
  lay_out_nodes(std::vector<std::string>(2, times(8, "i400") + times(2, "e100:MT4125")));
  EXPECT_THAT(play("memory_test", 2, 0, declare_ten).unmeasured(),
              ::testing::ElementsAre("the topology has 10 rails, but n[1-2] has 8"));
  lay_out_nodes({times(8, "i400") + "i- i-"});
  EXPECT_EQ(faults_of(play("memory_test", 1, 0)), Faults{});
  EXPECT_EQ(faults_of(play("memory_test", 1, 0, declare_ten)),
            (Faults{"nic n1/mlx5_8:1", "nic n1/mlx5_9:1"}));
}

TEST_F(RailFindings, ACardWithNoRdmaDeviceIsUnmeasuredInAStrictRunAndADiagnosis) {
  lay_out_nodes({"i400", "i400"});
  add_pci_trees(2, 1, 1);
  lay_out_pci_device(root(2), {.address = "0000:81:00.0"});
  const auto names_it = ::testing::ElementsAre(::testing::HasSubstr("0000:81:00.0"));
  EXPECT_EQ(play("memory_test", 2, 1).verdict(), pb::VERDICT_PASS);
  EXPECT_THAT(play("fabric_probe", 2, 1).unmeasured(), names_it);
  const auto be_strict = [](pb::Run& draft) {
    draft.mutable_manifest()->mutable_job()->set_strict(true);
  };
  EXPECT_THAT(play("memory_test", 2, 1, be_strict).unmeasured(), names_it);
}

TEST_F(RailFindings, ACardThatNcclIbHcaNamesIsMissingUnlessOtherNodesLackItToo) {
  lay_out_nodes({"i400", "i400"});
  set_hca("=mlx5_0,mlx5_1");
  EXPECT_EQ(faults_of(play("memory_test", 1, 0)), Faults{"nic n1/mlx5_1:1"});
  const pb::Run run = play("memory_test", 2, 0);
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  EXPECT_THAT(run.notes(),
              ::testing::Contains("NCCL_IB_HCA names mlx5_1:1, which is not on n[1-2]"));
}

TEST_F(RailFindings, AnExclusionExplainsAMissingRailOnlyIfItExcludesOne) {
  set_hca("^mlx5_7");
  lay_out_nodes({times(7, "i400") + "e100:MT4125"});
  EXPECT_EQ(faults_of(play("memory_test", 1, 8)), Faults{"nic n1/rails"});
  lay_out_nodes({times(8, "i400")});
  EXPECT_EQ(faults_of(play("memory_test", 1, 8)), Faults{});
}

TEST_F(RailFindings, AnOfflineNodeIsNotBlamedFromItsOldInventory) {
  lay_out_nodes({"i400 i400 i400 i400", "i400 i200 i400 i-"});
  const auto faults_when = [&](pb::NodeState state) {
    return faults_of(play("memory_test", 2, 4, [&](pb::Run& draft) {
      inventory_at(draft, 1).mutable_gpus(0)->mutable_fabric()->set_state("in_progress");
      draft.mutable_manifest()->mutable_nodes(1)->set_state(state);
    }));
  };
  EXPECT_EQ(faults_when(pb::NODE_STATE_READY).size(), 3);
  EXPECT_EQ(faults_when(pb::NODE_STATE_OFFLINE), Faults{});
}

TEST_F(RailFindings, AnIdlePortIsAFaultOnlyWhereAnotherNodeUsesIt) {
  lay_out_nodes({"i400 i-", "i400 i-", "i- i400", "i400 i400"});
  EXPECT_EQ(play("fabric_probe", 2, 0).verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(play("memory_test", 3, 0).verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(faults_of(play("memory_test", 4, 0)),
            (Faults{"nic n1/mlx5_1:1", "nic n2/mlx5_1:1", "nic n3/mlx5_0:1"}));
  lay_out_nodes({"i- e200 e200", "i400 e200 e200"});
  EXPECT_EQ(play("memory_test", 1, 0).verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(faults_of(play("memory_test", 2, 0)), Faults{"nic n1/mlx5_0:1"});
}

TEST_F(RailFindings, ADownPortIsNoSureSpareWhereSwitchesHaveUnequalNumbersOfLiveOnes) {
  lay_out_nodes({"i- " + times(9, "i400")});
  add_pci_trees(1, 4, 10);
  EXPECT_THAT(play("memory_test", 1, 4).unmeasured(),
              ::testing::ElementsAre(::testing::HasSubstr("mlx5_0:1 is down")));
  set_hca("=mlx5_0,mlx5_1,mlx5_3,mlx5_4,mlx5_5,mlx5_6,mlx5_8,mlx5_9");
  const pb::Run named = play("memory_test", 1, 4);
  EXPECT_EQ(faults_of(named), Faults{"nic n1/mlx5_0:1"});
  EXPECT_EQ(named.unmeasured_size(), 0);
}

TEST_F(RailFindings, SeveralNodesWithTheSameFewerRailsAreUnmeasuredAndNotBlamed) {
  const std::string eight = times(8, "i400");
  for (const int rails : {0, 4, 6}) {
    SCOPED_TRACE(rails);
    const std::string fewer = times(rails, "i400");
    lay_out_nodes({eight, eight, fewer, fewer});
    const pb::Run run = play("memory_test", 4, 8);
    EXPECT_EQ(faults_of(run), Faults{});
    EXPECT_THAT(run.unmeasured(), ::testing::ElementsAre(::testing::HasSubstr(
                                      fmt::format("n[3-4] each have {} of 8 rails", rails))));
    EXPECT_NE(faults_of(play("memory_test", 3, 8)), Faults{}) << "one node is no pool";
  }
  const auto declare_eight = [](pb::Run& draft) {
    for (int rail = 0; rail < 8; ++rail) {
      draft.mutable_manifest()->mutable_topology()->add_rails();
    }
  };
  EXPECT_EQ(play("memory_test", 4, 8, declare_eight).verdict(), pb::VERDICT_FAIL);
  lay_out_nodes({eight, eight, times(7, "i400"), times(7, "i400")});
  EXPECT_EQ(faults_of(play("memory_test", 4, 8)), (Faults{"nic n3/rails", "nic n4/rails"}));
}

TEST_F(RailFindings, ALackOfGpudirectEverywhereIsOneFindingForAllNodes) {
  lay_out_nodes(std::vector<std::string>(3, "i400 i400"));
  pb::Run run = play("fabric_probe", 3, 2);
  for (pb::Task& task : *run.mutable_tasks()) {
    for (pb::Rank& rank : *task.mutable_rank_details()) {
      (*rank.mutable_conditions())["gpudirect"] = "no";
    }
  }
  analyze(run);
  ASSERT_EQ(run.findings_size(), 1);
  EXPECT_EQ(run.findings(0).part(), "gpudirect");
  EXPECT_EQ(run.findings(0).nodes_size(), 3);
}

TEST_F(RailFindings, OnlyTheSpeedsOfRailsAreJudged) {
  lay_out_nodes({"i400 i400 i200 i400 e25:MT4125", "i400 i400 i400 i400 e100:MT4125"});
  EXPECT_EQ(faults_of(play("memory_test", 2, 0)), Faults{"config n1/mlx5_2:1"});
  EXPECT_EQ(faults_of(play("memory_test", 1, 0)), Faults{"config n1/mlx5_2:1"});
}

TEST_F(RailFindings, AnOlderAgentsSparePortsAreNoFaults) {
  lay_out_nodes(std::vector<std::string>(3, "i400 i400 e-:MT4125"));
  take_port_down(root(1), "mlx5_1");
  const pb::Run run = play("memory_test", 3, 0, [](pb::Run& draft) {
    for (const int node : {0, 1}) {
      pb::Inventory& inventory = inventory_at(draft, node);
      inventory.clear_rails();
      inventory.clear_left_out_ports();
      for (const pb::Nic& nic : inventory.nics()) {
        inventory.add_rails()->set_interface(nic.name());
      }
    }
  });
  EXPECT_EQ(faults_of(run), Faults{"nic n1/mlx5_1:1"});
}

TEST_F(RailFindings, RailsThatShareAGpuTakeTurns) {
  lay_out_nodes(std::vector<std::string>(5, times(4, "i400")));
  const pb::Run apart = play("fabric_probe", 5, 4);
  const pb::Run shared = play("fabric_probe", 5, 2);
  expect_one_probe_for_a_gpu(shared);
  EXPECT_EQ(shared.verdict(), pb::VERDICT_PASS);
  EXPECT_EQ(shared.fabrics(0).coverage().nics().tested(), 20);
  EXPECT_LE(shared.rounds(), 2 * apart.rounds());
}

TEST_F(RailFindings, OneNodeWhoseRailsShareAGpuDoesNotMakeAllTakeTurns) {
  lay_out_nodes(std::vector<std::string>(6, times(4, "i400")));
  const pb::Run run = play("fabric_probe", 6, 4, [](pb::Run& draft) {
    inventory_at(draft, 2).mutable_rails(3)->set_gpu(2);
  });
  expect_one_probe_for_a_gpu(run);
  EXPECT_EQ(run.fabrics(0).coverage().nics().tested(), 24);
  EXPECT_LE(run.rounds(), tuning::kMaxDiagnosisRounds);
}

}  // namespace
}  // namespace fabricbench
