foreach(topic json safetensors index folder listing limits)
  hr_add_test_program(format_${topic} SOURCES test_${topic}.c fixtures.c LIBRARIES hr_format)
  hr_add_test(format_${topic} LABELS format COMMAND test_format_${topic})
endforeach()

add_library(hr_test_allocations INTERFACE)
target_sources(hr_test_allocations INTERFACE allocations.c)
target_link_options(hr_test_allocations INTERFACE LINKER:--wrap=malloc,--wrap=calloc,--wrap=hr_pages_allocate)
target_link_libraries(test_format_limits PRIVATE hr_test_allocations)

# The Python tests in this folder compare its answers with those of json and safetensors.
add_executable(format_probe probe.c)
target_link_libraries(format_probe PRIVATE hr_format)
