#include "common/host_list.h"

#include <rapidcheck.h>

#include <set>

#include "tests/support/errors.h"

namespace fabricbench {
namespace {

TEST(HostList, KeepsPaddingAndSplitsOnlyOutsideBrackets) {
  const auto names = expand_host_list("n[017-018,021-036],m[1-2]");
  ASSERT_EQ(names.size(), 20);
  EXPECT_EQ(names[0], "n017");
  EXPECT_EQ(names[19], "m2");
  EXPECT_THAT(expand_host_list("r[1-2]-g[9-10].ib"),
              ElementsAre("r1-g9.ib", "r1-g10.ib", "r2-g9.ib", "r2-g10.ib"));
  EXPECT_THAT(expand_host_list(" a, b\nn[1, 3] a,"), ElementsAre("a", "b", "n1", "n3"));
}

TEST(HostList, RefusesWhatIsMalformedOrHuge) {
  for (const char* list :
       {"", "n[1-", "n1]", "n[]", "n[3-1]", "n[a-b]", "n[1-2-3]", "n[[1]]", "a;b",
        "n[1-99999999999]", "n[1-999][1-999]", "n[0-18446744073709551615]"}) {
    EXPECT_NE(refusal([&] { expand_host_list(list); }), "") << list;
  }
}

TEST(HostList, Compresses) {
  EXPECT_EQ(compress_host_list({"n10", "n2", "n1", "n3", "head", "n2"}), "head,n[1-3,10]");
  EXPECT_EQ(compress_host_list({"n09", "n10"}), "n[09-10]");
}

TEST(HostList, ExpandingUndoesCompressing) {
  EXPECT_TRUE(rc::check([] {
    const auto name = rc::gen::nonEmpty(rc::gen::resize(
        5, rc::gen::container<std::string>(rc::gen::element('n', '-', '0', '1', '9'))));
    const auto drawn = *rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(name));
    const auto expanded = expand_host_list(compress_host_list(drawn));
    RC_ASSERT(std::set(expanded.begin(), expanded.end()) == std::set(drawn.begin(), drawn.end()));
  }));
}

}  // namespace
}  // namespace fabricbench
