#include "kernels/worker/cuda/cuda_backend.h"
#include "tests/support/faulty_backend.h"

int main() { return fabricbench::run_faulty_worker(*fabricbench::make_cuda_backend()); }
