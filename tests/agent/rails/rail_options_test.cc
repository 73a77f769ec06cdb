// What an agent's options do to its rails, and what it says of the ports that it is unsure of.
#include <gmock/gmock.h>

#include "agent/rails/rails.h"
#include "tests/support/made_up_ports.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

class RailOptions : public ::testing::Test {
 protected:
  const fs::path& root() const { return directory_.path(); }

  void add_gpu(std::uint32_t index, const std::string& address) {
    pb::Gpu& gpu = *given_.add_gpus();
    gpu.set_index(index);
    gpu.set_pci_address(address);
  }

  void add_gpus(const std::vector<std::string>& addresses) {
    for (const std::string& address : addresses) {
      add_gpu(given_.gpus_size(), address);
    }
  }

  void add_ethernet(const std::string& name, const std::string& address) const {
    const fs::path folder = root() / "sys/class/net" / name;
    write_text(folder / "type", "1");
    fs::create_directory_symlink(
        lay_out_pci_device(root(), {.address = address, .class_code = "0x020000"}),
        folder / "device");
  }

  void set_hca(const std::string& value) { (*given_.mutable_environment())["NCCL_IB_HCA"] = value; }

  pb::Inventory found() const {
    pb::Inventory inventory = given_;
    for (pb::Nic& nic : list_nics(root())) {
      *inventory.add_nics() = std::move(nic);
    }
    describe_rails(options_, list_pci_functions(root()), inventory);
    return inventory;
  }

  // "mlx5_0:1@2" for a rail that is probed from GPU 2.
  std::string rails() const {
    const pb::Inventory inventory = found();
    std::vector<std::string> names;
    for (const pb::Rail& rail : inventory.rails()) {
      names.push_back(rail.has_gpu() ? fmt::format("{}@{}", rail.interface(), rail.gpu())
                                     : rail.interface());
    }
    return join(names, " ");
  }

  std::string why_left_out(const std::string& name) const {
    const pb::Inventory inventory = found();
    const auto port = std::ranges::find(inventory.left_out_ports(), name, &pb::LeftOutPort::name);
    return port == inventory.left_out_ports().end() ? "" : port->reason();
  }

  std::string doubts() const {
    const pb::Inventory inventory = found();
    std::vector<std::string> lines;
    for (const pb::DoubtedPort& port : inventory.doubted_ports()) {
      lines.push_back(port.name() + " " + name_of(port.doubt()));
    }
    return join(lines, ", ");
  }

  TemporaryDirectory directory_{"/tmp", "fb-test-"};
  AgentOptions options_{.controller = {.address = "unix:none"}, .host_root = root()};
  // All of the inventory but its NICs and rails.
  pb::Inventory given_;
};

TEST_F(RailOptions, NamedInterfacesAreTheRailsInTheirOrderWhateverNcclIsTold) {
  lay_out_ports(root(), "i400 i400 e100:MT4125");
  add_ethernet("front0", "0000:aa:00.0");
  set_hca("=mlx5_1");
  given_.add_interfaces("mlx5_2:1");
  given_.add_interfaces("mlx5_0:1");
  EXPECT_EQ(rails(), "mlx5_2:1 mlx5_0:1");
  EXPECT_EQ(why_left_out("mlx5_1:1"), "--interface does not name it");
  EXPECT_EQ(why_left_out("front0"), "--interface does not name it");
  EXPECT_EQ(found().rails(1).place(), "number 2 of 2");

  remove_rdma_device(root(), "mlx5_2");
  EXPECT_EQ(rails(), "mlx5_0:1") << "no other port takes the place of one that has vanished";
}

TEST_F(RailOptions, AnAgentThatIsGivenSomeGpusTakesOnlyTheirRails) {
  lay_out_ports(root(), times(4, "i400"));
  const auto gpus = put_beside_gpus(root(), 4, 4);
  add_gpu(1, gpus[1]);
  add_gpu(3, gpus[3]);
  EXPECT_EQ(found().rails_size(), 4)
      << "two GPUs that CUDA does not show are no choice of anyone's";
  options_.gpus = {"1", "3"};
  EXPECT_EQ(rails(), "mlx5_1:1@1 mlx5_3:1@3");
  EXPECT_THAT(why_left_out("mlx5_0:1"), HasSubstr("--gpus does not name"));
}

TEST_F(RailOptions, PlainEthernetIsARailOnlyOnANodeWithoutRdma) {
  add_ethernet("front0", "0000:aa:00.0");
  EXPECT_EQ(rails(), default_interface(options_.controller).value_or("lo"));
  EXPECT_EQ(why_left_out("front0"), "it does not lead to the controller");

  lay_out_ports(root(), "e400");
  add_ethernet("roce0", "0000:bb:00.0");
  plug_in(root(), "mlx5_0", "0000:bb:00.0");
  EXPECT_EQ(rails(), "mlx5_0:1");
  EXPECT_EQ(found().rails(0).place(), "at 0000:bb:00.0, port 1");
  EXPECT_EQ(why_left_out("front0"), "it has no RDMA");
  EXPECT_EQ(why_left_out("roce0"), "") << "it is the rail by another name";
}

TEST_F(RailOptions, RailsFollowTheirGpusAndNotTheirNames) {
  lay_out_ports(root(), times(3, "i400"));
  add_gpus(lay_out_pci_tree(root(), {{"mlx5_2"}, {"mlx5_0"}, {"mlx5_1"}}));
  EXPECT_EQ(rails(), "mlx5_2:1@0 mlx5_0:1@1 mlx5_1:1@2");
}

TEST_F(RailOptions, AFilterThatLeavesOutARailOrNamesAnAbsentCardIsDoubted) {
  lay_out_ports(root(), "i400 i400 e100:MT4125");
  EXPECT_EQ(doubts(), "");
  set_hca("^mlx5_2");
  EXPECT_EQ(doubts(), "");
  set_hca("^mlx5_1,mlx5_2");
  EXPECT_EQ(doubts(), "mlx5_1:1 excluded_rail");
  set_hca("=mlx5_0,mlx5_1,mlx5_7:2");
  EXPECT_EQ(doubts(), "mlx5_7:2 absent");
  set_hca("mlx5_0,mlx5_1,mlx5_7");
  EXPECT_EQ(doubts(), "") << "a prefix requires nothing";
}

TEST_F(RailOptions, APortThatIsDownOnASmallNodeIsDoubtedAsIdle) {
  lay_out_ports(root(), "i400 i-");
  EXPECT_EQ(doubts(), "mlx5_1:1 idle");
}

TEST_F(RailOptions, APortThatIsDownIsDoubtedWhereAStorageCardMayHideIt) {
  lay_out_ports(root(), times(7, "i400"));
  add_gpus(lay_out_pci_tree(
      root(), {{"mlx5_0", "mlx5_1"}, {"mlx5_2"}, {"mlx5_3"}, {"mlx5_4"}, {"mlx5_5", "mlx5_6"}}));
  take_port_down(root(), "mlx5_1");
  EXPECT_EQ(doubts(), "mlx5_1:1 dead_or_spare");
  take_port_down(root(), "mlx5_6");
  EXPECT_EQ(doubts(), "");
  EXPECT_THAT(why_left_out("mlx5_6:1"), HasSubstr("beside a full set of rails"));
  take_port_down(root(), "mlx5_2");
  EXPECT_THAT(rails(), HasSubstr("mlx5_2:1@1")) << "a GPU's only port is a rail, dead or not";
}

TEST_F(RailOptions, AVmsAcceleratedEthernetIsNoRailHoweverFastItIs) {
  lay_out_ports(root(), "e100");
  lay_out_port(root(), {.device = "mana_0", .link_layer = "Ethernet"});
  EXPECT_EQ(rails(), "mlx5_0:1");
}

TEST_F(RailOptions, TheTopologyFileIsFoundWhereNcclLooksAndInAnyUnicodeEncoding) {
  const std::string xml = R"(<system><cpu numaid="0">
      <pci busid="ffff:ff:01.0"><pci busid="000b:00:00.0" class="0x030200"/>
                                <pci busid="0101:00:00.0" class="0x020700"/></pci>
      <pci busid="ffff:ff:02.0"><pci busid="000a:00:00.0" class="0x030200"/>
                                <pci busid="0102:00:00.0" class="0x020700"/></pci></cpu></system>)";
  const auto gpus = lay_out_nccl_topology(root(), xml, PciView::flat);
  add_gpus({gpus[1], gpus[0]});
  EXPECT_EQ(rails(), "mlx5_ib0:1@0 mlx5_ib1:1@1") << "with no file, they are paired in order";

  std::string utf16 = "\xff\xfe";
  for (const char letter : xml) {
    utf16 += {letter, '\0'};
  }
  for (const std::string& contents : {xml, "\ufeff" + xml, utf16}) {
    write_text(root() / "var/run/nvidia-topologyd/virtualTopology.xml", contents);
    EXPECT_EQ(rails(), "mlx5_ib1:1@0 mlx5_ib0:1@1");
  }
}

}  // namespace
}  // namespace fabricbench
