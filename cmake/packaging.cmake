# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)

# The agent finds the other programs beside its own.
set(programs fabricbench fabricbench-pmix fabricbench-worker-cpu)
if(WITH_CUDA)
  list(APPEND programs fabricbench-worker-cuda)
  set_target_properties(fabricbench-worker-cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS ${programs})

install(CODE "execute_process(COMMAND $<TARGET_FILE:fabricbench> completion bash
                OUTPUT_FILE ${PROJECT_BINARY_DIR}/completion.bash COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${PROJECT_BINARY_DIR}/completion.bash RENAME fabricbench
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY k8s deploy/ DESTINATION ${CMAKE_INSTALL_DATADIR}/fabricbench USE_SOURCE_PERMISSIONS
        PATTERN debian EXCLUDE PATTERN setup.sh EXCLUDE PATTERN Containerfile EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md LICENSE TYPE DOC)

# The units name /usr/bin and /etc, so only the package has them in place.
install(FILES deploy/systemd/fabricbench-agent.service deploy/systemd/fabricbench-controller.service
        DESTINATION /lib/systemd/system COMPONENT services EXCLUDE_FROM_ALL)
install(FILES deploy/systemd/agent.env deploy/systemd/controller.env
        DESTINATION /etc/fabricbench PERMISSIONS OWNER_READ OWNER_WRITE
        COMPONENT services EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The fabricbench authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "benchmarks GPU clusters and names the part that is at fault")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A controller, an agent and their benchmarks for nodes and fabrics.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0-openmp, openmpi-common, passwd, tzdata, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/postinst
    ${PROJECT_SOURCE_DIR}/deploy/debian/prerm ${PROJECT_SOURCE_DIR}/deploy/debian/conffiles)
include(CPack)
