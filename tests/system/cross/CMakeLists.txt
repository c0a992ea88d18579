if(CMAKE_CROSSCOMPILING AND NOT WIN32)
  hr_add_test_program(pages SOURCES aarch64/test_pages.c LIBRARIES hr_base)
  hr_add_test(aarch64.pages COMMAND test_pages)
endif()
