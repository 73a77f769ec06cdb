#include "common/text.h"

#include <rapidcheck.h>

#include "common/text_file.h"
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

TEST(Text, AHintIsGivenForASlipOrAStemAndForNothingElse) {
  const std::vector<std::string> names = {"size",       "iterations", "timeout", "reduce",
                                          "all_reduce", "name",       "run",     "s"};
  for (const auto& [given, meant] : {std::pair("iters", "iterations"),
                                     {"AllReduce", "all_reduce"},
                                     {"rnu", "run"},
                                     {"time_out", "timeout"},
                                     {"size_bytes", "size"}}) {
    EXPECT_EQ(close_match(given, names), meant);
  }
  for (const char* given : {"driver", "x", "nodes", "retries", ""}) {
    EXPECT_EQ(close_match(given, names), std::nullopt) << given;
  }
  EXPECT_EQ(unknown_name("key", "driver", {"name", "gpus"}),
            "unknown key 'driver' (valid: name, gpus)");
}

TEST(Text, FilesAsWindowsSavesThemBecomePlainUtf8) {
  using std::string_literals::operator""s;
  const std::string plain = "a\u00e9\U0001f600\n";
  EXPECT_EQ(decode_text("\ufeffa\u00e9\U0001f600\r\n"), plain);
  const std::string little_endian = "\xff\xfe\x61\0\xe9\0\x3d\xd8\0\xde\r\0\n\0"s;
  EXPECT_EQ(decode_text(little_endian), plain);
  EXPECT_EQ(decode_text(little_endian + "b"), plain) << "cut off within a character";
  EXPECT_EQ(decode_text("\xfe\xff\0\x61\0\xe9\xd8\x3d\xde\0\0\n"s), plain);
  EXPECT_THAT(refusal([] { decode_text("\xff\xfe\x3d\xd8\x61\0"s); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace fabricbench
