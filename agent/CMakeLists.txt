fb_library(fb_agent_core
  SOURCES child_process.cc gpu_monitor.cc inventory.cc kernel_log.cc local_rank.cc network.cc
          node_claims.cc task_inbox.cc tenants.cc
          rails.cc secrets.cc spool.cc task_runner.cc task_table.cc telemetry.cc worker_environment.cc
  LINK fb_http fb_version spdlog::spdlog ${CMAKE_DL_LIBS})
set_target_properties(fb_agent_core PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
if(NVML_INCLUDE_DIR)
  target_sources(fb_agent_core PRIVATE nvml_monitor.cc)
  target_include_directories(fb_agent_core SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
  target_compile_definitions(fb_agent_core PRIVATE FABRICBENCH_WITH_NVML)
endif()

fb_library(fb_agent SOURCES agent.cc LINK fb_agent_core fb_rpc)

fb_program(fabricbench-pmix SOURCES pmix/main.cc LINK fb_common PkgConfig::pmix)
