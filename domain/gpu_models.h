// What a GPU's name tells of it, for when its driver does not say.
#pragma once

#include <algorithm>
#include <string>

#include "common/text.h"

namespace fabricbench {

// It is built for a rack whose nodes are joined by NVLink.
inline bool is_rack_gpu(const std::string& model) {
  return std::ranges::any_of(
      words(model), [](const std::string& word) { return word == "GB200" || word == "GB300"; });
}

// It shares a module with its CPU, which it reaches over C2C and not over PCIe.
inline bool is_superchip(const std::string& model) {
  return is_rack_gpu(model) || std::ranges::any_of(words(model), [](const std::string& word) {
           return word == "GH200" || word == "GB10";
         });
}

}  // namespace fabricbench
