hr_system_sources(sources .)
add_library(hr_test_support STATIC ${sources})
target_include_directories(hr_test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hr_test_support PUBLIC ${cmocka} Threads::Threads)
