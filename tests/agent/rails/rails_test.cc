#include <gmock/gmock.h>

#include "agent/config/nccl_settings.h"
#include "agent/inventory/undriven_accelerators.h"
#include "agent/workers/worker_environment.h"
#include "tests/support/made_up_ports.h"
#include "tests/support/programs.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

class RailChoice : public ::testing::Test {
 protected:
  const fs::path& root() const { return directory_.path(); }

  pb::Inventory read(int gpus = 0, const std::vector<std::string>& addresses = {}) const {
    pb::Inventory inventory = test_node("n1", gpus).inventory();
    for (const auto& [name, value] : with_nccl_files({}, root())) {
      (*inventory.mutable_environment())[name] = value;
    }
    read_rails(root(), addresses, inventory);
    return inventory;
  }

  // "0 1 3" for mlx5_0, mlx5_1 and mlx5_3. Every other RDMA port must have a reason.
  static std::string numbers(const pb::Inventory& inventory) {
    std::vector<std::string> names;
    for (const pb::Rail& rail : inventory.rails()) {
      if (rail.interface().starts_with("mlx5_")) {
        names.push_back(split(rail.interface(), ":").front().substr(5));
      }
    }
    EXPECT_EQ(std::ssize(names) + inventory.left_out_ports_size(), inventory.nics_size());
    return join(names, " ");
  }

  std::string choose(const std::string& ports, const std::string& card = "MT4129", int gpus = 0) {
    fs::remove_all(root() / "sys");
    lay_out_ports(root(), ports, card);
    return numbers(read(gpus));
  }

  std::string choose_with(const std::string& hca, const std::string& ports) {
    write_text(root() / "etc/nccl.conf", "# the site's\nNCCL_IB_HCA=" + hca + "\n");
    return choose(ports);
  }

  Environment nccl_environment(const pb::Inventory& inventory, const std::string& pinned) const {
    const pb::Run run = plan_whole_run(test_run("benchmarks: [all_reduce]", 2, 1));
    pb::TaskSpec task = task_spec(run.manifest(), run.tasks(0));
    task.mutable_ranks(0)->set_interface(pinned);
    return worker_environment(
        {.options = {.name = "n1", .host_root = root()}, .inventory = inventory, .task = task}, 0,
        {});
  }

 private:
  TemporaryDirectory directory_{"/tmp", "fb-test-"};
};

constexpr const char* kFirstEight = "0 1 2 3 4 5 6 7";

TEST_F(RailChoice, RailsThatAreDownStayRails) {
  const std::string front = times(4, "e100:MT4125");
  EXPECT_EQ(choose(times(6, "e400") + "e- e- " + front), kFirstEight);
  EXPECT_EQ(choose(times(6, "e400") + "e- e- " + front, "MT4129", 2), kFirstEight);
  EXPECT_EQ(choose(times(4, "i400") + times(4, "i-") + front, "MT4129", 4), kFirstEight);
  EXPECT_EQ(choose(times(8, "e-") + front), kFirstEight);
  EXPECT_EQ(choose("i- e100 e100", ""), "0");
  EXPECT_EQ(choose("i400 i-", "MT4129", 1), "0 1");
}

TEST_F(RailChoice, AnUnknownEthernetCardWithNoLinkIsARailOnlyBesideGpusOrAsAFullSet) {
  EXPECT_EQ(choose("i200:MT4123 e- e-", "other", 2), "0");
  EXPECT_THAT(read(2).left_out_ports(0).reason(), HasSubstr("the rails are MT4123 InfiniBand"));
  EXPECT_EQ(choose("e25:MT4117 " + times(4, "e-"), "other"), "0");
  EXPECT_EQ(choose(times(8, "e-") + "e100:MT4125", "other"), kFirstEight);
  EXPECT_EQ(choose("e- e- e-:MT4117", "other"), "");
  EXPECT_THAT(read().left_out_ports(2).reason(), HasSubstr("has no link"));
  EXPECT_EQ(choose("e- e- e100:MT4125", "other"), "2");
  EXPECT_EQ(numbers(read(2, put_beside_gpus(root(), 2, 2))), "0 1");
}

TEST_F(RailChoice, ASmallNodeWithoutGpusMayHaveUncabledCards) {
  EXPECT_EQ(choose("i400 i-"), "0");
  EXPECT_EQ(choose("i-:MT4123 e200 e200"), "1 2");
  EXPECT_EQ(choose("i- e200 e200", "MT4129", 1), "0");
  EXPECT_EQ(choose("i400 i400 i400 i-"), "0 1 2 3");
  EXPECT_EQ(choose_with("=mlx5_0,mlx5_1", "i400 i-"), "0 1");
  EXPECT_EQ(choose_with("^mlx5_0", "i400 i-"), "1");
}

TEST_F(RailChoice, OneCardWithFourSlowInfinibandPortsIsNoRailOnAGpuNode) {
  lay_out_ports(root(), times(4, "i100") + times(2, "e100:MT4125"));
  for (int i = 0; i < 4; ++i) {
    const std::string address = fmt::format("0000:05:00.{}", i);
    lay_out_pci_device(root(), {.address = address});
    plug_in(root(), fmt::format("mlx5_{}", i), address);
  }
  EXPECT_EQ(numbers(read(8)), "4 5");
  EXPECT_EQ(numbers(read()), "0 1 2 3");
}

TEST_F(RailChoice, OnlyInfinibandCardsThatShouldHaveAPortAreListedForLackingOne) {
  const auto card = [&](const std::string& address) {
    return lay_out_pci_device(root(), {.address = address});
  };
  const auto listed = [&] {
    const pb::Inventory inventory = read(8);
    std::vector<std::string> names;
    for (const pb::LeftOutPort& port : inventory.left_out_ports()) {
      names.push_back(port.name());
    }
    return join(names, " ");
  };
  card("0000:01:00.0");
  fs::create_directory_symlink("../0000:01:00.0", card("0000:01:00.2") / "physfn");
  fs::create_directory_symlink("../drivers/vfio-pci", card("0000:02:00.0") / "driver");
  write_text(card("0000:03:00.0") / "vpd", "SMDL=SW_MNG");
  for (int i = 0; i < 4; ++i) {
    card(fmt::format("0000:04:00.{}", i));
  }
  fs::create_directories(card("0000:05:00.0") / "infiniband");
  card("0000:06:00.0");
  EXPECT_EQ(listed(), "0000:01:00.0 0000:05:00.0 0000:06:00.0");

  lay_out_ports(root(), "i400");
  plug_in(root(), "mlx5_0", "0000:01:00.2");
  EXPECT_EQ(listed(), "0000:06:00.0") << "as in a pod that was given one virtual function";
}

TEST_F(RailChoice, ASlowRailStaysARailAndStorageDoesNotBecomeOne) {
  EXPECT_EQ(choose(times(7, "i400") + "i100"), kFirstEight);
  EXPECT_EQ(choose(times(8, "i400") + "i200 i200 i-"), kFirstEight);
  EXPECT_EQ(choose(times(7, "i400") + "i- i200 i200"), kFirstEight);
  EXPECT_EQ(choose(times(8, "i200") + "i400 i400"), kFirstEight);
  EXPECT_EQ(choose(times(8, "i200:MT4123") + "e400:MT41692 e400:MT41692"), kFirstEight);
}

TEST_F(RailChoice, TheFourPortsThatManageNvswitchesAreNoRails) {
  const std::string rails = "4 5 6 7 8 9 10 11";
  EXPECT_EQ(choose(times(4, "i100") + times(8, "i400")), rails);
  EXPECT_EQ(choose(times(4, "i100") + times(8, "i-") + "e- e-", ""), rails);
  EXPECT_EQ(choose(times(4, "i100") + times(8, "e400") + "e- e200", ""), rails);
  EXPECT_EQ(choose(times(4, "i100") + "e- e-", "MT4115"), "0 1 2 3");

  EXPECT_EQ(choose("i100 i100"), "0 1");
  write_text(root() / "sys/class/infiniband/mlx5_0/device/vpd", "V1 SMDL=SW_MNG");
  EXPECT_EQ(numbers(read()), "1");
}

TEST_F(RailChoice, ASparePortIsExcusedButNotADeadRailBesideIt) {
  EXPECT_EQ(choose(times(10, "e400") + "e- e200", ""), "0 1 2 3 4 5 6 7 8 9");
  EXPECT_EQ(choose("e- " + times(9, "e400") + "e- e200", ""), "0 1 2 3 4 5 6 7 8 9");
  EXPECT_EQ(choose("e- e-", "MT4117"), "");
}

TEST_F(RailChoice, StorageCardsOfTheRailsOwnModelAreToldByTheirPlace) {
  lay_out_ports(root(), times(6, "i400"));
  const auto gpus = put_beside_gpus(root(), 4, 4);
  EXPECT_EQ(numbers(read(4, gpus)), "0 1 2 3");
  EXPECT_EQ(numbers(read()), "0 1 2 3") << "GPUs on the bus count, even if CUDA shows none";
  take_port_down(root(), "mlx5_1");
  remove_rdma_device(root(), "mlx5_2");
  const pb::Inventory inventory = read(4, gpus);
  EXPECT_EQ(numbers(inventory), "0 1 3");
  EXPECT_EQ(inventory.rails(2).gpu(), 3);
  EXPECT_EQ(inventory.rails(2).place(), "beside GPU 3");
  EXPECT_FALSE(inventory.rails(1).has_speed_gbit_per_s());
}

TEST_F(RailChoice, ACardOfAnotherModelServesItsGpuOnlyIfItIsAsFast) {
  lay_out_ports(root(), "i400 i400 i400:MT4131 i400 i400 i100:MT4119");
  const auto gpus = put_beside_gpus(root(), 6, 6);
  EXPECT_EQ(numbers(read(6, gpus)), "0 1 2 3 4");
}

TEST_F(RailChoice, StorageCardsAreToldByTheirTwoPortsWhereThereIsNoPciTree) {
  lay_out_ports(root(), times(8, "i400"));
  for (const int number : {8, 9, 10, 11}) {
    lay_out_port(root(), {.device = fmt::format("mlx5_{}", number),
                          .system_guid = fmt::format("0xabc{}", number / 2),
                          .link_layer = number % 2 == 0 ? "InfiniBand" : "Ethernet"});
  }
  EXPECT_EQ(numbers(read()), kFirstEight);
}

TEST_F(RailChoice, OnGraceEachSocketsCardsAreSpreadOverItsGpus) {
  lay_out_ports(root(), times(4, "i400") + "e200:MT41692 e-:MT41692");
  std::vector<std::string> gpus;
  for (int i = 0; i < 4; ++i) {
    gpus.push_back(fmt::format("00{}8:01:00.0", i));
    lay_out_pci_device(
        root(),
        {.address = gpus.back(), .class_code = "0x030200", .vendor = "0x10de", .numa_node = i / 2});
    const std::string address = fmt::format("00{}0:03:00.0", i);
    lay_out_pci_device(root(), {.address = address, .numa_node = i / 2});
    plug_in(root(), fmt::format("mlx5_{}", (i + 2) % 4), address);
  }
  EXPECT_EQ(numbers(read(4, gpus)), "2 3 0 1");
}

TEST_F(RailChoice, AVmsFlatTreeIsReadFromNcclsTopologyFile) {
  const auto gpus = lay_out_nccl_topology(root(), R"(<system><cpu numaid="0">
      <pci busid="ffff:ff:01.0"><pci busid="000B:00:00.0" class="0x030200"/>
                                <pci busid="0101:00:00.0" class="0x020700"/></pci>
      <pci busid="ffff:ff:02.0"><pci busid="000A:00:00.0" class="0x030200"/>
                                <pci busid="0102:00:00.0" class="0x020700"/></pci></cpu></system>)",
                                          PciView::flat);
  lay_out_port(root(), {.device = "mlx5_an0", .link_layer = "Ethernet"});
  const pb::Inventory inventory = read(2, {gpus[1], gpus[0]});
  EXPECT_EQ(numbers(inventory), "ib1 ib0");
  EXPECT_EQ(nccl_environment(inventory, "").at("NCCL_TOPO_FILE"), root() / "opt/topology.xml");

  write_text(root() / "opt/topology.xml", "<system");
  EXPECT_THAT(read(2, gpus).limitations(), ::testing::ElementsAre(HasSubstr("is not XML")));
}

TEST_F(RailChoice, BothPortsOfACardAreRailsUnlessOneSideIsNeverCabled) {
  const auto card = [](int gpu) {
    return fmt::format(R"(<pci busid="0000:{0}0:00.0"><pci busid="0000:{0}1:00.0" class="0x030200"/>
        <pci busid="0000:{0}2:00.0" class="0x020000"><nic><net name="mlx5_{1}"/><net name="mlx5_{2}"/>
        </nic></pci></pci>)",
                       gpu, 2 * gpu, (2 * gpu) + 1);
  };
  const auto gpus = lay_out_nccl_topology(
      root(), "<system><cpu>" + card(0) + card(1) + "</cpu></system>", PciView::nested);
  take_port_down(root(), "mlx5_1");
  EXPECT_EQ(numbers(read(2, gpus)), "0 1 2 3");
  EXPECT_EQ(read(2, gpus).rails(3).place(), "beside GPU 1, port 2");
  take_port_down(root(), "mlx5_3");
  EXPECT_EQ(numbers(read(2, gpus)), "0 2");
}

TEST_F(RailChoice, BondsAreRailsOnlyWhereTheyAreTheFastestNetwork) {
  for (const char* name : {"mlx5_bond_0", "mlx5_bond_1"}) {
    lay_out_port(root(), {.device = name, .link_layer = "Ethernet"});
  }
  lay_out_ports(root(), "e100:MT4125");
  EXPECT_EQ(numbers(read()), "bond_0 bond_1");
  lay_out_ports(root(), times(4, "e400"));
  EXPECT_EQ(numbers(read()), "0 1 2 3");
}

TEST_F(RailChoice, AVirtualFunctionIsARailOnlyInPlaceOfItsPhysicalOne) {
  lay_out_ports(root(), "i400 i400");
  lay_out_pci_device(root(), {.address = "0000:0c:00.0"});
  const fs::path function = lay_out_pci_device(root(), {.address = "0000:0c:00.2"});
  fs::create_directory_symlink("../0000:0c:00.0", function / "physfn");
  plug_in(root(), "mlx5_0", "0000:0c:00.0");
  plug_in(root(), "mlx5_1", "0000:0c:00.2");
  EXPECT_EQ(numbers(read()), "0");

  fs::create_directories(function / "infiniband_verbs/uverbs1");
  write_text(root() / "dev/infiniband/uverbs1", "");
  EXPECT_EQ(numbers(read()), "1");
  remove_rdma_device(root(), "mlx5_0");
  EXPECT_EQ(numbers(read()), "1");
}

TEST_F(RailChoice, EfaDevicesMakeOneRailForEachGpuAndAreNotPinned) {
  std::vector<std::vector<std::string>> devices(2);
  for (int i = 0; i < 8; ++i) {
    devices[i % 2].push_back(fmt::format("rdmap{}s0", i));
    lay_out_port(root(), {.device = devices[i % 2].back(),
                          .card = "",
                          .rate_gbit_per_s = "100",
                          .link_layer = "Unknown"});
  }
  EXPECT_EQ(read(2).rails_size(), 2) << "with no PCI tree";
  const auto gpus = lay_out_pci_tree(root(), devices);
  for (const PciFunction& function : list_pci_functions(root())) {
    if (!is_nvidia_gpu(function)) {
      write_text(root() / "sys/bus/pci/devices" / function.address / "vendor", "0x1d0f");
    }
  }
  const pb::Inventory inventory = read(2, gpus);
  ASSERT_EQ(inventory.rails_size(), 2);
  EXPECT_EQ(join(to_vector(inventory.rails(1).ports()), " "),
            "rdmap1s0:1 rdmap3s0:1 rdmap5s0:1 rdmap7s0:1");
  EXPECT_EQ(inventory.rails(1).speed_gbit_per_s(), 400);
  const Environment environment = nccl_environment(inventory, "rdmap1s0:1");
  for (const char* name : {"NCCL_IB_HCA", "NCCL_NET", "NCCL_SOCKET_IFNAME"}) {
    EXPECT_FALSE(environment.contains(name)) << name;
  }
}

TEST_F(RailChoice, TheSitesNcclIbHcaIsReadAsNcclReadsIt) {
  const std::string ports = times(8, "i400") + "e100:MT4125 e-:MT4125 e100:MT4125";
  EXPECT_EQ(choose_with("=mlx5_1,mlx5_9", ports), "1 9");
  EXPECT_EQ(choose_with("mlx5_1", ports), "1 10");
  EXPECT_EQ(choose_with("=mlx5_1:1,mlx5_2:2", ports), "1");
  EXPECT_EQ(choose_with("^=mlx5_1,mlx5_8", ports), "0 2 3 4 5 6 7 10");
  EXPECT_EQ(choose_with("^mlx5_1,mlx5_8", "i- " + times(7, "i400") + "e100:MT4125 e-:MT4125"),
            "0 2 3 4 5 6 7");
  EXPECT_EQ(choose_with("mlx5", ports), kFirstEight);
  EXPECT_EQ(choose_with("ibp", ports), kFirstEight);
  EXPECT_THAT(read().limitations(), ::testing::ElementsAre(HasSubstr("allows none")));
  EXPECT_EQ(with_nccl_files({{"NCCL_IB_HCA", "own"}}, root()).at("NCCL_IB_HCA"), "own");
}

TEST_F(RailChoice, CollectivesKeepTheSitesPortsAndAProbeGetsOnePortWithEnoughChannels) {
  lay_out_ports(root(), "i400 i400 e100:MT4125");
  EXPECT_EQ(nccl_environment(read(1), "").at("NCCL_IB_HCA"), "=mlx5_0:1,mlx5_1:1");
  write_text(root() / "etc/nccl.conf", "NCCL_IB_HCA=^mlx5_2\nNCCL_P2P_NET_CHUNKSIZE=262144\n");
  const Environment collective = nccl_environment(read(1), "");
  EXPECT_EQ(collective.at("NCCL_IB_HCA"), "^mlx5_2");
  EXPECT_FALSE(collective.contains("NCCL_NCHANNELS_PER_NET_PEER"));
  const Environment probe = nccl_environment(read(1), "mlx5_1:1");
  EXPECT_EQ(probe.at("NCCL_IB_HCA"), "=mlx5_1:1");
  EXPECT_EQ(probe.at("NCCL_NCHANNELS_PER_NET_PEER"), "8");
  EXPECT_EQ(probe.at("NCCL_MIN_P2P_NCHANNELS"), "8");
  EXPECT_EQ(probe.at("NCCL_P2P_NET_CHUNKSIZE"), "262144");
}

TEST(UndrivenAccelerators, AreToldFromDisplayChipsAndIntegratedGraphics) {
  EXPECT_THAT(find_undriven_accelerators({{"0000:05:00.0", "0x120000", "0x1002", "0x74a1"},
                                          {"0000:06:00.0", "0x038000", "0x1002", "0x740c"},
                                          {"0000:07:00.0", "0x120000", "0x1da3", "0x1020"},
                                          {"0000:10:1b.0", "0x088000", "0x1d0f", "0x7164"},
                                          {"0000:29:00.0", "0x038000", "0x8086", "0x0bd5"}}),
              ::testing::ElementsAre(
                  "AMD GPU (1002:74a1)", "AMD GPU (1002:740c)", "Intel Gaudi (1da3:1020)",
                  "AWS Trainium or Inferentia (1d0f:7164)", "Intel GPU (8086:0bd5)"));
  EXPECT_THAT(find_undriven_accelerators({{"0000:03:00.0", "0x030000", "0x1a03", "0x2000"},
                                          {"0000:04:00.0", "0x030000", "0x1002", "0x164e"},
                                          {"0000:00:02.0", "0x030000", "0x8086", "0xa780"},
                                          {"0000:00:0b.0", "0x120000", "0x8086", "0x7d1d"},
                                          {"0000:00:05.0", "0x020000", "0x1d0f", "0xec20"},
                                          {"0000:18:00.0", "0x030200", "0x10de", "0x2330"}}),
              ::testing::IsEmpty());
}

}  // namespace
}  // namespace fabricbench
