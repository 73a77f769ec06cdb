#include "controller/schedule/leases.h"

#include <rapidcheck.h>

#include <set>

#include "tests/support/errors.h"

namespace fabricbench {
namespace {

TEST(Leases, AWaitingRunKeepsLaterOnesOffItsNodes) {
  EXPECT_THAT(find_blockers({{.run_number = 1, .nodes = {"a"}, .held = true},
                             {.run_number = 2, .nodes = {"a", "b"}},
                             {.run_number = 3, .nodes = {"b"}},
                             {.run_number = 4, .nodes = {"c"}},
                             {.run_number = 5, .priority = 1, .nodes = {"c"}}}),
              ElementsAre(0, 1, 2, 5, 0));
}

TEST(Leases, NoNodeIsSharedAndEveryRunGetsItsTurn) {
  EXPECT_TRUE(rc::check([] {
    std::vector<LeaseRequest> queue(*rc::gen::inRange(1, 20));
    std::int64_t number = 0;
    for (LeaseRequest& request : queue) {
      const auto first = *rc::gen::inRange(0, 8);
      request = {.run_number = ++number, .priority = *rc::gen::inRange(-2, 3)};
      for (int node = *rc::gen::inRange(first, 8); node >= first; --node) {
        request.nodes.push_back(std::to_string(node));
      }
    }
    while (!queue.empty()) {
      const auto blockers = find_blockers(queue);
      std::set<std::string> taken;
      std::vector<std::ptrdiff_t> running;
      for (size_t i = 0; i < queue.size(); ++i) {
        RC_ASSERT(!queue[i].held || blockers[i] == 0);
        queue[i].held = blockers[i] == 0;
        if (queue[i].held) {
          running.push_back(static_cast<std::ptrdiff_t>(i));
          RC_ASSERT(std::ranges::all_of(
              queue[i].nodes, [&](const auto& node) { return taken.insert(node).second; }));
        }
      }
      RC_ASSERT(!running.empty());
      queue.erase(queue.begin() + *rc::gen::elementOf(running));
    }
  }));
}

}  // namespace
}  // namespace fabricbench
