# Helpers for the project's own targets.

# Each top-level folder is reachable only through an include directory of its own, which holds
# nothing but a link to it. Including a folder that a target does not depend on fails to compile.
foreach(folder common kernels agent controller cli tests)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/layers/${folder}/${folder}
       SYMBOLIC)
endforeach()

function(fb_configure_target target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" layer ${folder})
  target_include_directories(${target} PUBLIC ${PROJECT_BINARY_DIR}/layers/${layer})
  set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
               -Wno-missing-field-initializers)
  if(FABRICBENCH_WERROR AND NOT layer STREQUAL "tests")
    list(APPEND warnings -Werror)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329),
    # and takes the files of a unity build for headers.
    list(APPEND warnings -Wno-restrict -Wno-subobject-linkage)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
endfunction()

# Sets VARIABLE to the .cc files of the folders.
function(fb_sources_in variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  set(sources "")
  if(patterns)
    file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# fb_library(NAME [FOLDERS folder...] [SOURCES file...] [LINK target...])
function(fb_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;SOURCES;LINK")
  fb_sources_in(found ${arg_FOLDERS})
  add_library(${name} STATIC ${found} ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  fb_configure_target(${name})
endfunction()

# fb_program(NAME SOURCES file... [LINK target...])
function(fb_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  fb_configure_target(${name})
endfunction()

# fb_embed(TARGET OUTPUT file...) writes OUTPUT, a list of {"stem", "contents"} initialisers for
# TARGET to include.
function(fb_embed target output)
  set(entries "")
  foreach(path ${ARGN})
    get_filename_component(stem ${path} NAME_WLE)
    file(READ ${path} contents)
    string(APPEND entries "{\"${stem}\", R\"embedded(${contents})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/embedded/${output} CONTENT "@entries@" @ONLY)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
