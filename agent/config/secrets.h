// Keeps the secrets in an agent's environment out of what it reports.
#pragma once

#include <string>

#include "common/process/subprocess.h"

namespace fabricbench {

bool is_secret_name(const std::string& variable);

// With the value of each such variable, and the password of any URL, blotted out.
std::string without_secrets(std::string text, const Environment& environment);

}  // namespace fabricbench
