#include "kernels/worker/cpu/cpu_backend.h"
#include "kernels/worker/worker.h"

int main() { return fabricbench::run_worker(*fabricbench::make_cpu_backend()); }
