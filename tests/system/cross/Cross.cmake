# What the tests need when they are built for another system: `cmocka`, and `emulator`, a script in the build folder
# that runs a program. The library compiles kernels with the `cc` on PATH, so that script puts the cross compiler there.
set(cross ${CMAKE_CURRENT_BINARY_DIR}/cross)

if(NOT EXISTS ${cross}/cmocka/libcmocka.a)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/build-cmocka ${CMAKE_TOOLCHAIN_FILE} ${cross}/cmocka
                  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(FATAL_ERROR "cmocka could not be built from this system's source package:\n${log}")
  endif()
endif()
set(cmocka hr_cmocka)
add_library(hr_cmocka STATIC IMPORTED)
set_target_properties(hr_cmocka PROPERTIES IMPORTED_LOCATION ${cross}/cmocka/libcmocka.a
                                           INTERFACE_INCLUDE_DIRECTORIES ${cross}/cmocka
                                           INTERFACE_COMPILE_DEFINITIONS CMOCKA_STATIC)

file(MAKE_DIRECTORY ${cross}/bin)
add_library(cross_blas MODULE ${CMAKE_CURRENT_LIST_DIR}/blas.c)
set_target_properties(cross_blas PROPERTIES OUTPUT_NAME openblas LIBRARY_OUTPUT_DIRECTORY ${cross}/bin)
if(WIN32)
  set(target_folder ${CMAKE_CURRENT_LIST_DIR}/windows)
  add_executable(cross_cc ${target_folder}/cc.c)
  target_compile_definitions(cross_cc PRIVATE COMPILER="${CMAKE_C_COMPILER}")
  target_link_options(cross_cc PRIVATE -municode)
  set_target_properties(cross_cc PROPERTIES OUTPUT_NAME cc RUNTIME_OUTPUT_DIRECTORY ${cross}/bin)
  # Windows has no run path, and some programs link the simulator's core though they run without its stand-ins.
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/sim/lib/headrace-sim.dll ${cross}/bin/headrace-sim.dll SYMBOLIC)
else()
  set(target_folder ${CMAKE_CURRENT_LIST_DIR}/aarch64)
  add_library(cross_pages MODULE ${target_folder}/pages.c ${target_folder}/missing_calls.c)
  set_target_properties(cross_pages PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${cross})
  file(CREATE_LINK ${CMAKE_C_COMPILER} ${cross}/bin/cc SYMBOLIC)
endif()

set(emulator ${PROJECT_BINARY_DIR}/emulate)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " system_emulator)
configure_file(${target_folder}/emulate.in ${emulator} @ONLY)
set(CMAKE_CROSSCOMPILING_EMULATOR ${emulator})
