file(GLOB suites CONFIGURE_DEPENDS job/suites/*.yaml)
fb_library(fb_job FOLDERS job topology LINK fb_http PkgConfig::yaml)
fb_embed(fb_job suites.inc ${suites})
file(GLOB models CONFIGURE_DEPENDS job/models/*.yaml)
fb_embed(fb_job models.inc ${models})
set_target_properties(fb_job PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_fabric FOLDERS fabric LINK fb_job absl::flat_hash_map absl::flat_hash_set)
set_target_properties(fb_fabric PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_analysis FOLDERS analysis LINK fb_fabric)
set_target_properties(fb_analysis PROPERTIES UNITY_BUILD_BATCH_SIZE 11)
fb_embed(fb_analysis accelerators.inc ${CMAKE_CURRENT_SOURCE_DIR}/analysis/accelerators.yaml)

fb_library(fb_plan FOLDERS plan LINK fb_analysis)

fb_library(fb_import FOLDERS import LINK fb_analysis fb_version nlohmann_json::nlohmann_json)

fb_library(fb_model FOLDERS model LINK fb_analysis fb_report)

fb_library(fb_simulate FOLDERS simulate LINK fb_plan fb_version)

fb_library(fb_schedule FOLDERS schedule LINK fb_history fb_plan fb_version spdlog::spdlog)
set_target_properties(fb_schedule PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_history FOLDERS history LINK fb_analysis fb_store)

fb_library(fb_alert FOLDERS alert LINK fb_http fb_store spdlog::spdlog)

fb_library(fb_web FOLDERS web
  LINK fb_export fb_schedule PkgConfig::microhttpd PkgConfig::prometheus)

fb_library(fb_store FOLDERS store LINK fb_json SQLite::SQLite3)

fb_library(fb_report FOLDERS report compare LINK fb_history)

file(GLOB assets CONFIGURE_DEPENDS report/html/*.js report/html/*.css)
fb_library(fb_export FOLDERS export report/html LINK fb_certificates fb_model)
fb_embed(fb_export assets.inc ${assets} ${CHART_JS})

fb_library(fb_controller FOLDERS service
  LINK fb_alert fb_import fb_rpc fb_web ${GRPC_REFLECTION_LIBRARY})
# Nothing refers to the services' descriptor, which reflection serves, so the linker would drop it.
target_link_options(fb_controller INTERFACE LINKER:--undefined=descriptor_table_proto_2fservices_2eproto)
