foreach(topic json safetensors index folder listing limits)
  hr_add_test_program(format_${topic} SOURCES test_${topic}.c fixtures.c LIBRARIES hr_format)
  hr_add_test(format_${topic} LABELS format COMMAND test_format_${topic})
endforeach()
target_link_options(test_format_limits PRIVATE LINKER:--wrap=malloc,--wrap=calloc)

# The Python tests in this folder compare its answers with those of json and safetensors.
add_executable(format_probe probe.c)
target_link_libraries(format_probe PRIVATE hr_format)
