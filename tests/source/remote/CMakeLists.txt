if(NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(http QUIET libcurl libcrypto)
endif()
if(http_FOUND)
  hr_add_test(source.remote.declarations COMMAND ${CMAKE_C_COMPILER} -std=c11 -fsyntax-only -I${PROJECT_SOURCE_DIR}/src
                                                 ${http_CFLAGS} ${CMAKE_CURRENT_SOURCE_DIR}/declarations/http.c)
else()
  hr_skip_test(source.remote.declarations "the headers of libcurl and libcrypto are not installed")
endif()
