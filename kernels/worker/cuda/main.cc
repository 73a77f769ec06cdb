#include "kernels/worker/cuda/cuda_backend.h"
#include "kernels/worker/worker.h"

int main() { return fabricbench::run_worker(*fabricbench::make_cuda_backend()); }
