file(GLOB suites CONFIGURE_DEPENDS job/suites/*.yaml)
fb_library(fb_job
  SOURCES job/agent_config.cc job/cron.cc job/job_file.cc job/models.cc job/param_values.cc job/request.cc job/yaml_node.cc
          topology/line_formats.cc topology/topology.cc topology/yaml_format.cc
  LINK fb_http PkgConfig::yaml)
fb_embed(fb_job suites.inc ${suites})
file(GLOB models CONFIGURE_DEPENDS job/models/*.yaml)
fb_embed(fb_job models.inc ${models})
set_target_properties(fb_job PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_fabric
  SOURCES fabric/blame.cc fabric/diagnosis.cc fabric/inference.cc fabric/layout.cc
          fabric/load_pairing.cc fabric/loads.cc fabric/pairing.cc fabric/probes.cc
          fabric/retests.cc fabric/round.cc fabric/scope.cc fabric/standards.cc
          fabric/switch_tree.cc
  LINK fb_job absl::flat_hash_map absl::flat_hash_set)
set_target_properties(fb_fabric PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_analysis
  SOURCES analysis/accelerators.cc analysis/analysis.cc analysis/causes.cc
          analysis/configuration.cc analysis/findings.cc analysis/gpu_health.cc
          analysis/judging.cc analysis/link_health.cc analysis/scaling.cc analysis/shortfalls.cc
          analysis/task_outcomes.cc analysis/fabric.cc analysis/fabric_findings.cc
          analysis/fabric_names.cc analysis/fabric_summary.cc
  LINK fb_fabric)
set_target_properties(fb_analysis PROPERTIES UNITY_BUILD_BATCH_SIZE 11)
fb_embed(fb_analysis accelerators.inc ${CMAKE_CURRENT_SOURCE_DIR}/analysis/accelerators.yaml)

fb_library(fb_plan
  SOURCES plan/faulty_nodes.cc plan/node_selection.cc plan/planner.cc plan/probe_tasks.cc
  LINK fb_analysis)

fb_library(fb_import
  SOURCES import/imported_run.cc import/json_log.cc import/log_files.cc import/log_line.cc
          import/logs.cc import/result_table.cc import/text_log.cc
          import/mlperf_inference.cc import/mlperf_training.cc import/spec_cpu.cc import/suites.cc
  LINK fb_analysis fb_version nlohmann_json::nlohmann_json)

fb_library(fb_model
  SOURCES model/inference.cc model/interconnect.cc model/layout_search.cc model/machine.cc
          model/plan.cc model/prediction.cc model/section.cc model/training.cc model/transformer.cc
          model/cost_study.cc model/decision.cc model/ownership.cc
          model/hardware_tables.cc model/matrix.cc model/measurements.cc model/network_fit.cc
          model/network_forecast.cc model/plan_tables.cc model/roofline.cc
  LINK fb_analysis fb_report)

fb_library(fb_simulate
  SOURCES simulate/fabric_model.cc simulate/scenario.cc simulate/simulator.cc
  LINK fb_plan fb_version)

fb_library(fb_schedule
  SOURCES schedule/acknowledgements.cc schedule/active_run.cc schedule/attempt.cc schedule/draft_run.cc schedule/event_loop.cc
          schedule/gate.cc schedule/round_in_flight.cc
          schedule/leases.cc schedule/node_table.cc schedule/progress_board.cc
          schedule/scheduler.cc schedule/silent_peers.cc schedule/task_result.cc
          schedule/derived_metrics.cc schedule/timetable.cc
  LINK fb_history fb_plan fb_version spdlog::spdlog)
set_target_properties(fb_schedule PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

fb_library(fb_history
  SOURCES history/change_detection.cc history/checks.cc
  history/drift.cc history/faults.cc history/history.cc
          history/readings.cc history/test_ages.cc
  LINK fb_analysis fb_store)

fb_library(fb_alert SOURCES alert/cluster_manager.cc alert/notifier.cc alert/quarantine.cc
  LINK fb_http fb_store spdlog::spdlog)

fb_library(fb_web SOURCES web/http_server.cc web/metrics.cc web/web_service.cc
  LINK fb_export fb_schedule PkgConfig::microhttpd PkgConfig::prometheus)

fb_library(fb_store
  SOURCES store/local_disk.cc store/records.cc store/retention.cc store/schema.cc store/sqlite.cc
          store/store.cc store/store_lock.cc store/store_reader.cc
  LINK fb_json SQLite::SQLite3)

fb_library(fb_report
  SOURCES report/fabric_tables.cc report/fleet_listings.cc report/listings.cc report/pair_grid.cc
          report/result_tables.cc report/run_report.cc report/table.cc
          compare/comparison.cc compare/comparison_text.cc
  LINK fb_history)

file(GLOB assets CONFIGURE_DEPENDS report/html/*.js report/html/*.css)
fb_library(fb_export
  SOURCES export/escaping.cc export/junit.cc export/nccl_table.cc export/tables.cc export/trace.cc
          report/html/pages.cc report/html/report_data.cc
  LINK fb_certificates fb_model)
fb_embed(fb_export assets.inc ${assets} ${CHART_JS})

fb_library(fb_controller
  SOURCES service/access.cc service/agent_service.cc service/client_service.cc
          service/controller.cc service/message_parts.cc
  LINK fb_alert fb_import fb_rpc fb_web ${GRPC_REFLECTION_LIBRARY})
# Nothing refers to the services' descriptor, which reflection serves, so the linker would drop it.
target_link_options(fb_controller INTERFACE LINKER:--undefined=descriptor_table_proto_2fservices_2eproto)
