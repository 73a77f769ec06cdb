// Every parser of ours, as a function of bytes. Each may throw Error, and must do nothing worse.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace fabricbench {

struct FuzzedParser {
  void (*parse)(const std::string& bytes);
  // Inputs that it accepts, to start from.
  std::vector<std::string> seeds;
};

const std::map<std::string, FuzzedParser>& fuzzed_parsers();

// False if the input was refused with an Error.
bool try_parsing(const FuzzedParser& parser, const std::string& bytes);

}  // namespace fabricbench
