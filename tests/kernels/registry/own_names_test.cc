// Nothing outside kernels/ may know a benchmark by its name, or by a metric that is its own.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>

#include "common/files.h"
#include "common/text.h"
#include "kernels/registry/registry.h"

namespace fabricbench {
namespace {

// Everything in the file that stands between two double quotes, with its line. Lines that are only
// a comment are left out.
std::multimap<std::string, int> quoted_words_in(const fs::path& file) {
  std::multimap<std::string, int> found;
  std::ifstream source(file);
  std::string line;
  for (int number = 1; std::getline(source, line); ++number) {
    const std::string code = trim(line);
    if (code.starts_with("//") || code.starts_with("/*")) {
      continue;
    }
    size_t open = code.find('"');
    while (open != std::string::npos) {
      const size_t close = code.find('"', open + 1);
      if (close != std::string::npos) {
        found.emplace(code.substr(open + 1, close - open - 1), number);
      }
      open = close;
    }
  }
  return found;
}

// The benchmarks' names, and those of their metrics that no kind of benchmark shares.
std::set<std::string> names_private_to_benchmarks() {
  std::set<std::string> names;
  for (const Benchmark& benchmark : all_benchmarks()) {
    names.insert(benchmark.spec.name());
    for (const pb::MetricSpec& metric : benchmark.spec.metrics()) {
      names.insert(metric.name());
    }
  }
  for (const char* contract : {"domain/result_keys.h", "domain/training_step.h"}) {
    for (const auto& [shared, line] : quoted_words_in(fs::path(SOURCE_DIR) / contract)) {
      names.erase(shared);
    }
  }
  return names;
}

bool may_name(const std::string& file, const std::string& name) {
  const std::set<std::string> any_name = {
      // NCCL's names for the collectives, which our benchmarks of them take from here.
      "domain/collectives.cc",
      // A frozen description of what older releases stored.
      "domain/older_runs.cc",
  };
  const std::set<std::pair<std::string, std::string>> one_name = {
      // A key of the accelerator catalogue's file format.
      {"domain/hardware/accelerators.h", "gemm"},
      // A resource in the roofline's JSON.
      {"engine/roofline/roofline.h", "host_transfer"},
  };
  return any_name.contains(file) || one_name.contains({file, name});
}

TEST(BenchmarkNames, AppearInNoSourceOutsideKernels) {
  const fs::path root = SOURCE_DIR;
  const std::set<std::string> names = names_private_to_benchmarks();
  const std::set<fs::path> extensions = {".cc", ".h", ".js"};
  std::vector<std::string> uses;
  for (const char* folder :
       {"agent", "cli", "common", "controller", "domain", "engine", "report", "tools"}) {
    for (const auto& entry : fs::recursive_directory_iterator(root / folder)) {
      if (!extensions.contains(entry.path().extension())) {
        continue;
      }
      const std::string file = entry.path().lexically_relative(root).string();
      for (const auto& [word, line] : quoted_words_in(entry.path())) {
        if (names.contains(word) && !may_name(file, word)) {
          uses.push_back(fmt::format("{}:{}: {}", file, line, word));
        }
      }
    }
  }
  EXPECT_EQ(join(uses, "\n"), "")
      << "Have the benchmark declare what this code needs, as docs/development.md describes.";
}

}  // namespace
}  // namespace fabricbench
