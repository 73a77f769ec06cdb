// A quick, seeded stand-in for the fuzzers, which need Clang.
#include <random>

#include "tests/fuzz/parsers.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
  for (auto changes = 1 + (random() % 3); changes > 0 && !bytes.empty(); --changes) {
    const size_t at = random() % bytes.size();
    const size_t length = random() % 8;
    switch (random() % 3) {
      case 0:
        bytes[at] = static_cast<char>(random());
        break;
      case 1:
        bytes.erase(at, length);
        break;
      default:
        bytes.insert(at, bytes.substr(random() % bytes.size(), length));
    }
  }
  return bytes;
}

TEST(Parsers, AcceptTheirSeedsAndOnlyEverRefuseMutationsOfThem) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): repeatable on purpose.
  for (const auto& [name, parser] : fuzzed_parsers()) {
    for (const std::string& seed : parser.seeds) {
      EXPECT_TRUE(try_parsing(parser, seed)) << name << ": " << seed;
      for (int i = 0; i < 200; ++i) {
        const std::string input = mutated(seed, random);
        EXPECT_NO_THROW(try_parsing(parser, input)) << name << ": " << input;
      }
    }
  }
}

}  // namespace
}  // namespace fabricbench
