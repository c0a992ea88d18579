# libFuzzer targets for src/format. A project of its own, as it needs clang and instruments everything that it builds.
cmake_minimum_required(VERSION 3.22)
project(headrace_fuzz LANGUAGES C)

if(NOT CMAKE_C_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "The fuzzers need clang: configure with -DCMAKE_C_COMPILER=clang")
endif()

set(FUZZ_SECONDS 30 CACHE STRING "How long the target `fuzz` runs each fuzzer")
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-O1 -g -Wall -Wextra -Wconversion -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(GLOB sources CONFIGURE_DEPENDS ../src/base/*.c ../src/base/linux/*.c ../src/format/*.c)
add_library(format STATIC harness.c ${sources})
target_include_directories(format PUBLIC ../src ../include)
target_link_libraries(format PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

foreach(name json safetensors index gguf)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE format)
  list(APPEND runs
       COMMAND ${CMAKE_COMMAND} -E make_directory corpus/${name}
       COMMAND fuzz_${name} -max_total_time=${FUZZ_SECONDS} -timeout=10 -verbosity=0 -print_final_stats=1
               -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict corpus/${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
endforeach()
add_custom_target(fuzz ${runs} USES_TERMINAL)
