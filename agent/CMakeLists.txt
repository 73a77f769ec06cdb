fb_sources_in(core_sources .)
list(FILTER core_sources EXCLUDE REGEX "(^|/)(agent|nvml_.*)\\.cc$")
fb_library(fb_agent_core SOURCES ${core_sources}
  LINK fb_http fb_version pugixml::pugixml spdlog::spdlog ${CMAKE_DL_LIBS})
set_target_properties(fb_agent_core PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
if(NVML_INCLUDE_DIR)
  file(GLOB nvml_sources CONFIGURE_DEPENDS nvml_*.cc)
  target_sources(fb_agent_core PRIVATE ${nvml_sources})
  target_include_directories(fb_agent_core SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
  target_compile_definitions(fb_agent_core PRIVATE FABRICBENCH_WITH_NVML)
endif()

fb_library(fb_agent SOURCES agent.cc LINK fb_agent_core fb_rpc)

fb_program(fabricbench-pmix SOURCES pmix/main.cc LINK fb_common PkgConfig::pmix)
