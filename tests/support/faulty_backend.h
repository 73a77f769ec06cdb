#pragma once

#include "kernels/worker/backend.h"

namespace fabricbench {

// Runs a worker on `backend`, with the fault that the variable FAULT describes: "ACTION OPERATION
// RANK", where RANK may be "all".
//
//   flip   damages one element of each output         OPERATION is one of open, fill, copy,
//   nudge  changes one low bit of one later output    stream, chase, gemm and collective
//   skip   leaves the work undone, but for the first two calls
//   slow, hang, crash
int run_faulty_worker(Backend& backend);

}  // namespace fabricbench
