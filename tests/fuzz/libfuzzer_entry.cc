// The entry points of libFuzzer. FUZZ_PARSER names the parser; without it, the names are listed.
#include <iostream>

#include "common/files.h"
#include "common/names.h"
#include "tests/fuzz/parsers.h"

namespace {

const fabricbench::FuzzedParser* chosen_parser = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

// Puts the seeds into the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const auto& parsers = fabricbench::fuzzed_parsers();
  const auto found = parsers.find(fabricbench::environment_variable("FUZZ_PARSER").value_or(""));
  if (found == parsers.end()) {
    for (const auto& [name, parser] : parsers) {
      std::cout << name << '\n' << std::flush;
    }
    std::_Exit(0);
  }
  chosen_parser = &found->second;
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  for (size_t i = 0; i < chosen_parser->seeds.size() && std::filesystem::is_directory(corpus);
       ++i) {
    fabricbench::replace_file(corpus / ("seed" + std::to_string(i)), chosen_parser->seeds[i],
                              std::filesystem::perms::owner_all);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  fabricbench::try_parsing(*chosen_parser, {data, size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
