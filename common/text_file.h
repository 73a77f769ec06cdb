// Text files as people save them.
#pragma once

#include <string>

namespace fabricbench {

// A file's bytes as UTF-8 with plain newlines: without a byte-order mark, converted from UTF-16,
// and with non-breaking spaces made plain. Throws bad_input for UTF-16 that is damaged.
std::string decode_text(std::string bytes);

}  // namespace fabricbench
