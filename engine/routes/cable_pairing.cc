#include "engine/routes/cable_pairing.h"

#include <algorithm>
#include <map>

namespace fabricbench {
namespace {

class CablePairer {
 public:
  CablePairer(const TraceSet& set, const Aliases& aliases, std::vector<Link>& links)
      : set_(set), aliases_(aliases), links_(links) {}

  std::vector<TracedCable> pair(std::span<const TracedSwitch> switches) && {
    struct Between {
      std::vector<int> ups;
      std::vector<int> downs;
    };
    std::map<std::pair<int, int>, Between> by_switches;
    for (int number = 0; number < std::ssize(links_); ++number) {
      const Link& link = links_[number];
      if (!link.is_vague || switches[link.from].is_silent || switches[link.to].is_silent) {
        Between& between = by_switches[{link.lower(), link.upper()}];
        (link.is_upward ? between.ups : between.downs).push_back(number);
      }
    }
    for (const auto& [ends, between] : by_switches) {
      pair_links(between.ups, between.downs);
    }
    return std::move(cables_);
  }

 private:
  Address mate_of(int link) const {
    const int address = set_.find_address(links_[link].address);
    return address == kNone ? kNoAddress : aliases_.addresses[address].mate;
  }

  void add_cable(int up, int down) {
    const Link& any = links_[up != kNone ? up : down];
    TracedCable cable{.lower = any.lower(), .upper = any.upper(), .up = up, .down = down};
    if (up != kNone) {
      links_[up].cable = static_cast<int>(cables_.size());
      cable.upper_address = links_[up].address;
      cable.lower_address = mate_of(up);
    }
    if (down != kNone) {
      links_[down].cable = static_cast<int>(cables_.size());
      if (links_[down].address != kNoAddress) {
        cable.lower_address = links_[down].address;
      }
      if (cable.upper_address == kNoAddress) {
        cable.upper_address = mate_of(down);
      }
    }
    cables_.push_back(cable);
  }

  // Of parallel cables, the two directions go together by their subnet, or else in order.
  void pair_links(std::vector<int> ups, std::vector<int> downs) {
    const auto address_of_link = [&](int link) { return links_[link].address; };
    std::ranges::sort(ups, {}, address_of_link);
    std::ranges::sort(downs, {}, address_of_link);
    const bool are_parallel = ups.size() > 1 || downs.size() > 1;
    std::erase_if(ups, [&](int up) {
      const auto down = std::ranges::find(downs, mate_of(up), address_of_link);
      if (!are_parallel || mate_of(up) == kNoAddress) {
        return false;
      }
      add_cable(up, down == downs.end() ? kNone : *down);
      if (down != downs.end()) {
        downs.erase(down);
      }
      return true;
    });
    for (size_t i = 0; i < std::max(ups.size(), downs.size()); ++i) {
      add_cable(i < ups.size() ? ups[i] : kNone, i < downs.size() ? downs[i] : kNone);
    }
  }

  const TraceSet& set_;
  const Aliases& aliases_;
  std::vector<Link>& links_;
  std::vector<TracedCable> cables_;
};

}  // namespace

std::vector<TracedCable> pair_into_cables(const TraceSet& set, const Aliases& aliases,
                                          std::span<const TracedSwitch> switches,
                                          std::vector<Link>& links) {
  return CablePairer(set, aliases, links).pair(switches);
}

}  // namespace fabricbench
