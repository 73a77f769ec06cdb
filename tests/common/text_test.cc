#include "common/text.h"

#include <rapidcheck.h>

#include "common/units.h"
#include "proto/value.pb.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

TEST(Units, SizesAreBinaryHoweverTheyAreSpelled) {
  for (const char* text :
       {"4M", "4m", "4MiB", "4 MB", " 4Mi ", "4096K", "4194304", "4194304B", "0.00390625G"}) {
    EXPECT_EQ(parse_size_bytes(text), 4 * kMiB) << text;
  }
  for (const char* text : {"", "M", "-1", "1.5", "1e3", "4M4", "4 4", "1..2", "9999999T", "nan"}) {
    EXPECT_NE(refusal([&] { parse_size_bytes(text); }), "") << text;
  }
  EXPECT_THAT(refusal([] { parse_size_bytes("4MiBs"); }), HasSubstr("did you mean 'MiB'?"));
}

TEST(Units, Durations) {
  for (const char* text : {"90", "90s", "1.5m", "1m30s", "1 min 30 sec", "90000ms"}) {
    EXPECT_DOUBLE_EQ(parse_duration_s(text), 90) << text;
  }
  for (const char* text : {"", "1m30", "-5s", "5x", "1:30"}) {
    EXPECT_NE(refusal([&] { parse_duration_s(text); }), "") << text;
  }
}

TEST(Units, AFormattedSizeReadsBack) {
  EXPECT_TRUE(rc::check([](std::uint32_t count, bool whole_mib) {
    const std::uint64_t bytes = whole_mib ? (count % 100'000) * kMiB : count;
    RC_ASSERT(parse_size_bytes(format_size(bytes)) == bytes);
  }));
}

TEST(Text, PrintableDisarmsEscapesAndKeepsOtherScripts) {
  EXPECT_EQ(printable("a\x1b[31m\xff\n\u00e9\u4e2d\xc2\x9b"), "a?[31m?\n\u00e9\u4e2d?");
}

TEST(Text, PrintableBytesAreAValidProtoString) {
  EXPECT_TRUE(rc::check([](const std::vector<char>& bytes) {
    v1::Value value;
    value.set_text(printable({bytes.data(), bytes.size()}));
    RC_ASSERT(v1::Value().ParseFromString(value.SerializeAsString()));
    RC_ASSERT(printable(value.text()) == value.text());
  }));
}

TEST(Text, NearestName) {
  EXPECT_EQ(nearest("iters", {"size", "iterations", "timeout"}), "iterations");
  EXPECT_EQ(nearest("AllReduce", {"reduce", "all_reduce", "all_gather"}), "all_reduce");
}

}  // namespace
}  // namespace fabricbench
