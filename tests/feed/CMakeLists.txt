hr_add_test_program(rings SOURCES test_rings.c vendor_graph.c LIBRARIES hr_test_graph_rig hr_test_engine)
target_include_directories(test_rings PRIVATE ${PROJECT_SOURCE_DIR}/src)
hr_add_test_program(rings_simulated SOURCES test_simulated.c LIBRARIES hr_test_graph_rig headrace_sim)

hr_add_test(feed.cpu LABELS feed COMMAND test_rings cpu)

set(profiles h100 gb10 mi300 strix-halo)
set(devices cuda:0 cuda:0 hip:0 hip:0)
foreach(profile device IN ZIP_LISTS profiles devices)
  hr_add_test(feed.${profile} PROFILE ${profile} LABELS feed COMMAND test_rings ${device})
  hr_add_test(feed.simulated.${profile} PROFILE ${profile} LABELS feed COMMAND test_rings_simulated ${device})
endforeach()

hr_add_test(feed.forwarded LABELS feed COMMAND test_rings hip:0 ENVIRONMENT ${forwarded} HEADRACE_INTEGRATED=1)

hr_add_test_program(race SOURCES test_race.c LIBRARIES hr_test_graph_rig)
set(cache HEADRACE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
hr_add_test(feed.race.strix-halo PROFILE strix-halo LABELS feed hazards ENVIRONMENT ${cache} COMMAND test_race hip:0)
hr_add_test(feed.race.h100 PROFILE h100 LABELS feed ENVIRONMENT ${cache} COMMAND test_race cuda:0)
