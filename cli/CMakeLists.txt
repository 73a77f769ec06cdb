# CLI11 and gRPC are both slow to compile, so no file includes both.
fb_library(fb_client SOURCES client.cc local_cluster.cc one_shot.cc progress_display.cc session.cc
                            signals.cc
  LINK fb_agent fb_benchmarks fb_controller fb_export)

fb_program(fabricbench
  SOURCES agent_command.cc benchmarks_command.cc cancel_command.cc common_options.cc
          controller_command.cc import_command.cc main.cc nodes_command.cc run_command.cc
          audit_command.cc backup_command.cc baseline_command.cc certs_command.cc
          history_command.cc prune_command.cc compare_command.cc completion_command.cc
          once_command.cc output_commands.cc schedule_command.cc
          runs_command.cc show_command.cc simulate_command.cc topology_command.cc
          catalog_command.cc cost_command.cc network_command.cc planning_options.cc
          predict_command.cc roofline_command.cc
  LINK fb_client fb_model fb_simulate CLI11::CLI11)
set_target_properties(fabricbench PROPERTIES UNITY_BUILD_BATCH_SIZE 40)

# With glibc's allocator a large cluster's results are stored at half the rate. A sanitizer has its own.
if(NOT FABRICBENCH_SANITIZE)
  target_link_libraries(fb_client PUBLIC ${MIMALLOC_LIBRARY})
  target_compile_definitions(fb_client PRIVATE FABRICBENCH_WITH_MIMALLOC)
endif()
