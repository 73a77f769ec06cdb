// The words that format 2 of the store kept. This is frozen: it must match what is on disk, so it
// shares no wording with the rest of the program.
//
// A parameter's type cannot be told from its text, nor a duration's exact value. So a text with
// parameters is not parsed, but recognised: stored results are worded again until one matches.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "domain/check.h"

namespace fabricbench::format_2 {

// `part` is the name that is stored beside the identity.
pb::PartIdentity parse_identity(std::string_view text, const std::string& part);

// A check of drift, of readings or of a count. Nothing for any other.
std::optional<Check> parse_check(std::string_view text);

// For a check of a task, a probe, a speed or an output.
std::string check_text(const pb::Check& check);

std::string setting_text(const pb::Setting& setting);

}  // namespace fabricbench::format_2
