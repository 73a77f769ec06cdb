# Run at every build. The output changes, and causes a recompile, only when the commit does.
execute_process(COMMAND git -C ${SOURCE_DIR} describe --always --dirty --abbrev=12 --exclude=*
                OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT COMMIT)
  set(COMMIT unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
namespace fabricbench {
const char* build_version() { return "@VERSION@"; }
const char* build_commit() { return "@COMMIT@"; }
}
]])
