// Reads what nccl-tests, rccl-tests, MLPerf and SPEC CPU wrote. docs/import.md gives the rules.
#pragma once

#include <string>
#include <vector>

#include "common/names.h"
#include "engine/import/logged_benchmarks.h"
#include "proto/client_api.pb.h"
#include "tools/import/suites.h"

namespace fabricbench {

// The runs in one file, none if it is some other kind of file. `benchmark` is for runs that do not
// name their collective, and may be empty. Throws bad_input, without the file's name, for a log
// that cannot be read or whose collective is ambiguous.
std::vector<pb::LoggedRun> parse_log(const std::string& file_name, const std::string& bytes,
                                     const std::string& benchmark, const ResultPlace& place = {});

// The runs in these files and beneath these folders, and a part for each file that gave none. "-"
// is standard input. Throws bad_input if there is no run at all.
std::vector<pb::ImportPart> read_logs(const std::vector<std::string>& paths,
                                      const std::string& benchmark);

}  // namespace fabricbench
