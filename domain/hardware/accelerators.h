#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fabricbench {

// The key in Accelerator::floors of the floor under a dense matrix product of any type.
inline constexpr const char* kGemmFloor = "gemm";

// An entry of accelerators.yaml, which explains the fields.
struct Accelerator {
  std::string name;
  std::string vendor;
  std::vector<std::string> aliases;
  std::string source;
  std::map<std::string, double> peaks;
  // Has gemm and memory, and nvlink where `peaks` does.
  std::map<std::string, double> floors;
  unsigned nvlinks = 0;
  unsigned mesh_peers = 0;
  std::optional<double> memory_gb;
  std::optional<double> power_w;
  std::optional<double> gemm_share;

  // NVLink or its like.
  std::optional<double> link_gb_per_s() const;
};

// The types that a peak can be given for, widest first.
const std::vector<std::string>& peak_dtypes();

// Throws bad_input.
std::vector<Accelerator> parse_accelerators(const std::string& file_name, const std::string& text);
// Adds to the catalogue; an entry replaces one of the same name. Call it before any thread starts
// and before any entry is looked up.
void add_accelerators(std::vector<Accelerator> added);

const std::vector<Accelerator>& known_accelerators();
// By exact name, since L4 and L40S, or H200 and GH200, contain each other. Null if unknown.
const Accelerator* find_accelerator(const std::string& model);
// By a name or alias as people type it: case, punctuation and the vendor do not matter. Throws
// bad_input.
const Accelerator& accelerator_called(const std::string& given);

}  // namespace fabricbench
