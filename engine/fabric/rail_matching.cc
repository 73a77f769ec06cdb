#include "engine/fabric/rail_matching.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include "common/statistics.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

using MatchedRails = std::vector<const pb::Rail*>;
// Equal for two nodes' rails that correspond. Empty for a rail that lacks what the key is made of.
using RailKey = std::function<std::string(const pb::Node&, const pb::Rail&)>;

std::string address_key(const pb::Node& node, const pb::Rail& rail) {
  const pb::Nic* nic = nic_of(node, rail);
  if (nic == nullptr || !nic->has_pci_address()) {
    return "";
  }
  // The ports of one PCI function differ by the number that ends their names, as in mlx5_0:2.
  const size_t colon = nic->name().find(':');
  return nic->pci_address() + (colon == std::string::npos ? "" : nic->name().substr(colon));
}

std::string place_key(const pb::Node& node, const pb::Rail& rail) {
  if (!rail.has_place()) {
    return "";
  }
  return is_rdma_rail(node, rail) ? rail.place() + " rdma" : rail.place();
}

std::string name_key(const pb::Node& node, const pb::Rail& rail) {
  const pb::Nic* nic = nic_of(node, rail);
  return rail.interface() + " " + (nic != nullptr ? nic->kind() : "");
}

MatchedRails match_by(const RailKey& key, const pb::Node& node, const pb::Node& model) {
  std::map<std::string, const pb::Rail*> own;
  for (const pb::Rail& rail : node.inventory().rails()) {
    own[key(node, rail)] = &rail;
  }
  own.erase("");
  MatchedRails rails;
  for (const pb::Rail& rail : model.inventory().rails()) {
    // Extracting it keeps one rail from matching two of the model's.
    const auto found = own.extract(key(model, rail));
    rails.push_back(found ? found.mapped() : nullptr);
  }
  return rails;
}

int count_matched(const MatchedRails& rails) {
  return static_cast<int>(std::ssize(rails) - std::ranges::count(rails, nullptr));
}

// The operator's list gives the order. An interface that has vanished keeps its position.
MatchedRails match_by_list(const pb::Node& node, const pb::Node& model) {
  const pb::Inventory& inventory = node.inventory();
  MatchedRails rails(model.inventory().rails_size());
  const bool has_gaps = inventory.rails_size() <
                        std::min(inventory.interfaces_size(), model.inventory().rails_size());
  for (int i = 0; i < inventory.rails_size(); ++i) {
    const auto& listed = inventory.interfaces();
    const auto position =
        has_gaps ? std::ranges::find(listed, inventory.rails(i).interface()) - listed.begin() : i;
    if (position < std::ssize(rails)) {
      rails[position] = &inventory.rails(i);
    }
  }
  return rails;
}

// Gives each unmatched rail the first free position whose card is like its own. If no rail has been
// matched, the node is built another way, and the two need only agree on having RDMA.
void match_rest_in_order(const pb::Node& node, const pb::Node& model, MatchedRails& rails) {
  const auto card_of = [](const pb::Node& owner, const pb::Rail& rail) {
    return is_rdma_rail(owner, rail) ? nic_of(owner, rail)->kind() + nic_of(owner, rail)->card()
                                     : "";
  };
  const bool none_matched = count_matched(rails) == 0;
  for (const pb::Rail& rail : node.inventory().rails()) {
    if (std::ranges::count(rails, &rail) > 0) {
      continue;
    }
    for (int i = 0; i < std::ssize(rails); ++i) {
      const pb::Rail& expected = model.inventory().rails(i);
      const bool fits = none_matched ? is_rdma_rail(node, rail) == is_rdma_rail(model, expected)
                                     : card_of(node, rail) == card_of(model, expected);
      if (rails[i] == nullptr && fits) {
        rails[i] = &rail;
        break;
      }
    }
  }
}

// When a card vanishes, those after it move up by one name, and the last name goes unused. So if
// the node still has the model's last RDMA name, its names have not shifted.
bool keeps_last_name(const pb::Node& node, const pb::Node& model) {
  const auto& nics = model.inventory().nics();
  const auto last = std::ranges::find_if(nics.rbegin(), nics.rend(), [](const pb::Nic& nic) {
    return is_rdma(nic) && nic.name().find("_bond") == std::string::npos;
  });
  return last == nics.rend() || nic_named(node, last->name()) != nullptr;
}

}  // namespace

const pb::Nic* nic_named(const pb::Node& node, const std::string& name) {
  const auto& nics = node.inventory().nics();
  const auto found = std::ranges::find(nics, name, &pb::Nic::name);
  return found == nics.end() ? nullptr : &*found;
}

bool is_left_out(const pb::Inventory& inventory, const pb::Nic& nic) {
  return std::ranges::count(inventory.left_out_ports(), nic.name(), &pb::LeftOutPort::name) > 0;
}

std::vector<std::string> ports_of(const pb::Rail& rail) {
  return rail.ports().empty() ? std::vector{rail.interface()} : to_vector(rail.ports());
}

bool is_rdma_rail(const pb::Node& node, const pb::Rail& rail) {
  const pb::Nic* nic = nic_of(node, rail);
  return nic != nullptr && is_rdma(*nic);
}

std::optional<double> rail_gbit_per_s(const pb::Node& node, const pb::Rail& rail) {
  if (rail.has_speed_gbit_per_s()) {
    return rail.speed_gbit_per_s();
  }
  const pb::Nic* nic = nic_of(node, rail);
  return nic != nullptr && nic->has_speed_gbit_per_s() ? std::optional(nic->speed_gbit_per_s())
                                                       : std::nullopt;
}

const pb::Node& model_node(std::span<const pb::Node* const> nodes) {
  std::vector<const pb::Node*> candidates(nodes.begin(), nodes.end());
  const auto keep_if_any = [&](const auto& is_wanted) {
    if (std::ranges::any_of(candidates, is_wanted)) {
      std::erase_if(candidates, std::not_fn(is_wanted));
    }
  };
  const auto count_of_rails = [](const pb::Node* node) {
    return static_cast<unsigned>(node->inventory().rails_size());
  };
  keep_if_any([](const pb::Node* node) { return has_chosen_rails(*node); });

  // The model has as many rails as the better half of the nodes reach. But if that is 7 and some
  // node has 8, it is likelier that the many have lost one, since rails come in powers of two.
  std::ranges::stable_sort(candidates, std::greater(), count_of_rails);
  const unsigned usual = count_of_rails(candidates[(candidates.size() - 1) / 2]);
  keep_if_any([&](const pb::Node* node) {
    return has_chosen_rails(*node) && count_of_rails(node) == std::bit_ceil(usual);
  });
  keep_if_any([&](const pb::Node* node) { return count_of_rails(node) == usual; });

  // Of those, it has the commonest arrangement of rails. most_common() breaks a tie toward the
  // greatest text, which the leading digit makes one with RDMA.
  std::vector<std::string> outlines;
  for (const pb::Node* node : candidates) {
    std::string& outline = outlines.emplace_back();
    for (const pb::Rail& rail : node->inventory().rails()) {
      outline += (is_rdma_rail(*node, rail) ? "1" : "0") + rail.place() + rail.interface();
    }
  }
  return *candidates[std::ranges::find(outlines, most_common(outlines)) - outlines.begin()];
}

RailMatch match_rails(const pb::Node& node, const pb::Node& model) {
  if (has_listed_rails(node)) {
    return {.rails = match_by_list(node, model)};
  }
  const int own = node.inventory().rails_size();
  const int expected = model.inventory().rails_size();
  const int most = std::min(own, expected);
  // A PCI address stays the same when a GPU is lost. A place, which is relative to the GPUs, stays
  // the same when the buses are numbered differently. Whichever matches more rails is used.
  MatchedRails rails = match_by(address_key, node, model);
  if (count_matched(rails) < most) {
    rails = std::ranges::max({rails, match_by(place_key, node, model)}, {}, count_matched);
  }
  if (2 * count_matched(rails) > most) {
    match_rest_in_order(node, model, rails);
    return {.rails = std::move(rails)};
  }

  // Failing that, names will do if they all match and cannot have shifted.
  rails = match_by(name_key, node, model);
  if (count_matched(rails) == most && (own >= expected || keeps_last_name(node, model))) {
    return {.rails = std::move(rails)};
  }

  // The last resort is their order, if they are equally many. If they are not, the names that did
  // match are kept only for an older agent, whose list includes spare ports.
  const bool both_chose = has_chosen_rails(node) && has_chosen_rails(model);
  if (own == expected || both_chose) {
    std::ranges::fill(rails, nullptr);
  }
  if (own == expected) {
    match_rest_in_order(node, model, rails);
  }
  return {.rails = std::move(rails), .is_certain = own == expected && both_chose};
}

}  // namespace fabricbench
