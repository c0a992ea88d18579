# libFuzzer targets for every parser. A project of its own, as it needs clang and instruments everything that it builds.
cmake_minimum_required(VERSION 3.22)
project(headrace_fuzz LANGUAGES C)

if(NOT CMAKE_C_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "The fuzzers need clang: configure with -DCMAKE_C_COMPILER=clang")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_compile_options(-O1 -g -Wall -Wextra -Wconversion -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(GLOB sources CONFIGURE_DEPENDS ../src/base/*.c ../src/base/linux/*.c ../src/source/*.c ../src/format/*.c
     ../src/source/*/*.c ../src/format/*/*.c ../src/policy/policy.c)
add_library(format STATIC harness.c ${sources})
target_include_directories(format PUBLIC ../src ../include)
target_link_libraries(format PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

foreach(name json safetensors index gguf torch settings)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE format)
endforeach()
