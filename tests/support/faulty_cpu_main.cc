#include "kernels/worker/cpu/cpu_backend.h"
#include "tests/support/faulty_backend.h"

int main() { return fabricbench::run_faulty_worker(*fabricbench::make_cpu_backend()); }
