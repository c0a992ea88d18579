# The example's own feed and command line, renamed so that one program can run them beside the other feeds.
set(example ${PROJECT_SOURCE_DIR}/examples/llm)
set_source_files_properties(${example}/feed.c PROPERTIES COMPILE_DEFINITIONS
  "feed_create=ring_create;feed_destroy=ring_destroy;feed_send=ring_send;feed_receive=ring_receive")
set_source_files_properties(${example}/main.c PROPERTIES COMPILE_DEFINITIONS main=llm_main
                                                         COMPILE_OPTIONS -Wno-missing-prototypes)
add_library(llm_feeds OBJECT feeds.c reused_feed.c synchronized_feed.c ${example}/feed.c)
target_link_libraries(llm_feeds PUBLIC llm_engine)

add_executable(llm_variants variants.c ${example}/main.c)
target_link_libraries(llm_variants PRIVATE llm_feeds hr_test_support)
add_dependencies(llm_variants llm headrace_sim_cuda headrace_sim_hip)

hr_add_test_program(llm SOURCES test_llm.c LIBRARIES llm_feeds)
add_dependencies(test_llm headrace_sim_cuda headrace_sim_hip)

set(cache HEADRACE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernels)
hr_add_test(llm.cpu LABELS llm ENVIRONMENT ${cache} COMMAND test_llm cpu ring)
hr_add_test(llm.h100 PROFILE h100 LABELS llm ENVIRONMENT ${cache} COMMAND test_llm cuda:0 ring)
foreach(feed ring reused)
  hr_add_test(hazard.llm.${feed} PROFILE strix-halo LABELS llm hazard-5 ENVIRONMENT ${cache}
              COMMAND test_llm hip:0 ${feed})
endforeach()
