file(GLOB suites CONFIGURE_DEPENDS job/suites/*.yaml)
fb_library(fb_job
  SOURCES job/job_file.cc job/param_values.cc job/request.cc job/yaml_node.cc
          plan/node_selection.cc plan/planner.cc
  LINK fb_common PkgConfig::yaml)
fb_embed(fb_job suites.inc ${suites})

fb_library(fb_analysis
  SOURCES analysis/accelerators.cc analysis/analysis.cc analysis/causes.cc
          analysis/configuration.cc analysis/findings.cc analysis/gpu_health.cc
          analysis/judging.cc analysis/link_health.cc analysis/scaling.cc analysis/shortfalls.cc
          analysis/task_outcomes.cc
  LINK fb_job)
fb_embed(fb_analysis accelerators.inc ${CMAKE_CURRENT_SOURCE_DIR}/analysis/accelerators.yaml)

fb_library(fb_schedule
  SOURCES schedule/active_run.cc schedule/attempt.cc schedule/event_loop.cc schedule/leases.cc
          schedule/node_table.cc schedule/progress_board.cc schedule/scheduler.cc
          schedule/task_result.cc
  LINK fb_analysis fb_store fb_version spdlog::spdlog)

fb_library(fb_store
  SOURCES store/schema.cc store/sqlite.cc store/store.cc store/store_lock.cc store/store_reader.cc
  LINK fb_json SQLite::SQLite3)

fb_library(fb_report
  SOURCES report/listings.cc report/result_tables.cc report/run_report.cc report/table.cc
  LINK fb_job)

fb_library(fb_controller
  SOURCES service/agent_service.cc service/client_service.cc service/controller.cc
  LINK fb_schedule fb_rpc ${GRPC_REFLECTION_LIBRARY})
# Nothing refers to the services' descriptor, which reflection serves, so the linker would drop it.
target_link_options(fb_controller INTERFACE LINKER:--undefined=descriptor_table_proto_2fservices_2eproto)
