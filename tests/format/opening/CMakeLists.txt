hr_add_test_program(opening_races SOURCES test_races.c ${tests}/format/fixtures.c LIBRARIES hr_save)
target_link_options(test_opening_races PRIVATE LINKER:--wrap=hr_file_open)
hr_add_test(opening_races LABELS format COMMAND test_opening_races)

hr_add_test_program(opening_as_found SOURCES test_as_found.c ${tests}/format/fixtures.c ${tests}/format/gguf/builder.c LIBRARIES hr_format)
hr_add_test(opening_as_found LABELS format COMMAND test_opening_as_found)

hr_add_test_program(opening_memory SOURCES test_memory.c ${tests}/format/fixtures.c ${tests}/format/gguf/builder.c LIBRARIES hr_format)
target_link_libraries(test_opening_memory PRIVATE hr_test_allocations)
hr_add_test(opening_memory LABELS format COMMAND test_opening_memory)
