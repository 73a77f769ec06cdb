# Benchmarks are written against Device and Communicator, and link neither CUDA nor MPI.
fb_library(fb_benchmarks
  SOURCES
    harness/benchmark.cc harness/device.cc harness/dtype.cc harness/host_memory.cc harness/sampler.cc
    benchmarks/burn.cc benchmarks/collective_layout.cc benchmarks/collectives.cc
    benchmarks/fabric_probe.cc benchmarks/gemm.cc benchmarks/gemm_rig.cc
    benchmarks/gemm_shapes.cc benchmarks/gpu_copy.cc
    benchmarks/host_transfer.cc benchmarks/launch_latency.cc benchmarks/memory_bandwidth.cc
    benchmarks/memory_latency.cc benchmarks/memory_test.cc benchmarks/pointer_chase.cc
    benchmarks/registry.cc benchmarks/storage.cc
    workloads/inference_step.cc workloads/multiplier.cc workloads/train_step.cc
    workloads/training_block.cc workloads/training_rank.cc workloads/transformer.cc
    load/generator.cc load/load_test.cc load/openai.cc load/tally.cc
    custom/custom_benchmark.cc custom/metric_lines.cc custom/program.cc
  LINK fb_http)
set_target_properties(fb_benchmarks PROPERTIES UNITY_BUILD_BATCH_SIZE 17)
# The emulated GPU wraps its functions, which the linker does only for calls from another object.
set_source_files_properties(harness/host_memory.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

fb_library(fb_worker SOURCES worker/affinity.cc worker/worker.cc
  LINK fb_benchmarks fb_version PkgConfig::hwloc)

fb_library(fb_cpu
  SOURCES cpu/blas_kernel.cc cpu/cpu_backend.cc cpu/cpu_device.cc cpu/cpu_gemm.cc cpu/cpu_stream.cc
          cpu/mpi_communicator.cc
  LINK fb_worker OpenMP::OpenMP_CXX PkgConfig::openblas PkgConfig::mpi ${CMAKE_DL_LIBS})
target_compile_definitions(fb_cpu PRIVATE OMPI_SKIP_MPICXX)
if(FABRICBENCH_SANITIZE MATCHES thread)
  # The sanitizer cannot see OpenMP's barriers, and crashes in the resolvers of vector clones.
  target_compile_options(fb_cpu PRIVATE -fno-sanitize=thread)
endif()
fb_program(fabricbench-worker-cpu SOURCES cpu/main.cc LINK fb_cpu)

if(WITH_CUDA)
  # The host side stands apart from the kernels, so that tests can link it to an emulated device.
  fb_library(fb_cuda_host
    SOURCES cuda/cublas_gemm.cc cuda/cuda_backend.cc cuda/cuda_device.cc cuda/nccl_communicator.cc
    LINK fb_worker ${CMAKE_DL_LIBS})
  target_include_directories(fb_cuda_host SYSTEM PUBLIC
    ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})

  add_library(fb_cuda_kernels STATIC cuda/kernels.cu)
  fb_configure_target(fb_cuda_kernels)
  set_target_properties(fb_cuda_kernels PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

  add_library(fb_cuda INTERFACE)
  target_link_libraries(fb_cuda INTERFACE
    fb_cuda_host fb_cuda_kernels CUDA::cudart_static CUDA::cublasLt ${NCCL_LIBRARY})
  fb_program(fabricbench-worker-cuda SOURCES cuda/main.cc LINK fb_cuda)
endif()
