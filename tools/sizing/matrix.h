#pragma once

#include <string>
#include <vector>

#include "common/names.h"
#include "proto/model.pb.h"

namespace fabricbench::sizing {

// The catalogue's entries of these names, or all of them. Throws bad_input.
pb::AcceleratorMatrix accelerator_matrix(const std::vector<std::string>& names);

// Fills in what the run measured and the matrix lacks, so the first run to give a figure is kept.
// A simulated run adds nothing.
void add_measurements(const pb::Run& run, pb::AcceleratorMatrix& matrix);

}  // namespace fabricbench::sizing
