// The files of a --credentials folder. Both functions throw bad_input, naming the file, unless it
// is fit for use now.
#pragma once

#include <string>

#include "common/files.h"
#include "common/tls/certificates.h"

namespace fabricbench {

// ca.crt.
std::string read_authority(const fs::path& directory);
// tls.crt and tls.key.
KeyedCertificate read_identity(const fs::path& directory);

}  // namespace fabricbench
