set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.cc)
add_custom_target(fb_write_version
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${version_source} -P ${PROJECT_SOURCE_DIR}/cmake/write_version.cmake
  BYPRODUCTS ${version_source})
add_library(fb_version STATIC ${version_source})
set_target_properties(fb_version PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

fb_library(fb_common
  SOURCES files.cc agent_protocol.cc host_list.cc message_pipe.cc names.cc params.cc statistics.cc text.cc
          text_file.cc units.cc
  LINK fb_proto absl::strings absl::time fmt::fmt Threads::Threads)

fb_library(fb_json SOURCES json.cc LINK fb_common nlohmann_json::nlohmann_json)
fb_library(fb_certificates SOURCES certificates.cc LINK fb_common OpenSSL::Crypto)
fb_library(fb_http SOURCES http_client.cc kubernetes.cc
  LINK fb_common CURL::libcurl nlohmann_json::nlohmann_json)
fb_library(fb_rpc SOURCES rpc.cc LINK fb_certificates fb_proto_services absl::synchronization)
