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
// Empty for a rail of which it is not known.
using RailKey = std::function<std::string(const pb::Node&, const pb::Rail&)>;

std::string address_key(const pb::Node& node, const pb::Rail& rail) {
  const pb::Nic* nic = nic_of(node, rail);
  // The ports of one PCI function differ by the number that ends their names.
  return nic != nullptr && nic->has_pci_address()
             ? nic->pci_address() +
                   nic->name().substr(std::min(nic->name().find(':'), nic->name().size()))
             : "";
}

std::string place_key(const pb::Node& node, const pb::Rail& rail) {
  return rail.has_place() ? rail.place() + (is_rdma_rail(node, rail) ? " rdma" : "") : "";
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
    // Each is given away once.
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

// Gives the rails that are left to the positions that are left, in order, where the cards are
// alike.
void match_rest_in_order(const pb::Node& node, const pb::Node& model, MatchedRails& rails) {
  const auto card_of = [](const pb::Node& owner, const pb::Rail& rail) {
    return is_rdma_rail(owner, rail) ? nic_of(owner, rail)->kind() + nic_of(owner, rail)->card()
                                     : "";
  };
  const bool is_whole_node = count_matched(rails) == 0;
  for (const pb::Rail& rail : node.inventory().rails()) {
    for (size_t i = 0; i < rails.size() && std::ranges::count(rails, &rail) == 0; ++i) {
      const pb::Rail& expected = model.inventory().rails(static_cast<int>(i));
      const bool fits = is_whole_node ? is_rdma_rail(node, rail) == is_rdma_rail(model, expected)
                                      : card_of(node, rail) == card_of(model, expected);
      if (rails[i] == nullptr && fits) {
        rails[i] = &rail;
      }
    }
  }
}

// Had a card's loss shifted the names, the last of them would be gone.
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

  // A rail that half of the nodes have is expected of all. So is one that few have, if it makes up
  // a power of two.
  std::ranges::stable_sort(candidates, std::greater(), count_of_rails);
  const unsigned usual = count_of_rails(candidates[(candidates.size() - 1) / 2]);
  keep_if_any([&](const pb::Node* node) {
    return has_chosen_rails(*node) && count_of_rails(node) == std::bit_ceil(usual);
  });
  keep_if_any([&](const pb::Node* node) { return count_of_rails(node) == usual; });

  std::vector<std::string> outlines;
  for (const pb::Node* node : candidates) {
    // Of outlines that are equally common the greatest wins, which is then one with RDMA.
    std::string& outline = outlines.emplace_back();
    for (const pb::Rail& rail : node->inventory().rails()) {
      outline += (is_rdma_rail(*node, rail) ? "1" : "0") + rail.place() + rail.interface();
    }
  }
  return *candidates[std::ranges::find(outlines, most_common(outlines)) - outlines.begin()];
}

RailMatch match_rails(const pb::Node& node, const pb::Node& model) {
  if (!node.inventory().interfaces().empty()) {
    return {.rails = match_by_list(node, model)};
  }
  const int own = node.inventory().rails_size();
  const int expected = model.inventory().rails_size();
  const int most = std::min(own, expected);
  // Addresses outlast the loss of a GPU, and places a different numbering of the buses.
  MatchedRails rails = match_by(address_key, node, model);
  if (count_matched(rails) < most) {
    rails = std::ranges::max({rails, match_by(place_key, node, model)}, {}, count_matched);
  }
  const bool is_located = 2 * count_matched(rails) > most;
  if (is_located) {
    match_rest_in_order(node, model, rails);
    return {.rails = std::move(rails)};
  }

  const bool both_chose = has_chosen_rails(node) && has_chosen_rails(model);
  rails = match_by(name_key, node, model);
  if (count_matched(rails) == most && (own >= expected || keeps_last_name(node, model))) {
    return {.rails = std::move(rails)};
  }
  if (own == expected || both_chose) {
    std::ranges::fill(rails, nullptr);
  }
  if (own == expected) {
    match_rest_in_order(node, model, rails);
  }
  return {.rails = std::move(rails), .is_certain = own == expected && both_chose};
}

}  // namespace fabricbench
