cmake_minimum_required(VERSION 3.25)
project(fabricbench VERSION 0.1.0 LANGUAGES C CXX)

option(FABRICBENCH_TESTS "Build the tests" OFF)
option(FABRICBENCH_WERROR "Treat compiler warnings in the product as errors" OFF)
set(FABRICBENCH_CUDA AUTO CACHE STRING "Build the CUDA worker: AUTO, ON or OFF")
set(FABRICBENCH_SANITIZE "" CACHE STRING "What to give -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

foreach(folder proto common domain engine report tools controller kernels agent cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/packaging.cmake)

if(FABRICBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
