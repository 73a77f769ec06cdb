#pragma once

#include <map>
#include <string>
#include <vector>

namespace fabricbench {

// An entry of accelerators.yaml, which explains the fields.
struct Accelerator {
  std::string name;
  std::string source;
  std::map<std::string, double> peaks;
  std::map<std::string, double> floors;
  unsigned nvlinks = 0;
};

const std::vector<Accelerator>& known_accelerators();
// By exact name, since L4 and L40S, or H200 and GH200, contain each other. Null if unknown.
const Accelerator* find_accelerator(const std::string& model);

}  // namespace fabricbench
