# The ring tests use it too.
add_library(hr_test_graph_rig STATIC rig.c)
target_include_directories(hr_test_graph_rig PUBLIC .)
target_link_libraries(hr_test_graph_rig PUBLIC hr_test_support headrace_static)
add_dependencies(hr_test_graph_rig headrace_sim_cuda headrace_sim_hip hip_forward)

hr_add_test_program(graphs SOURCES test_graphs.c LIBRARIES hr_test_graph_rig)
hr_add_test_program(graphs_simulated SOURCES test_simulated.c LIBRARIES hr_test_graph_rig hr_test_engine headrace_sim)
target_include_directories(test_graphs_simulated PRIVATE ${PROJECT_SOURCE_DIR}/src)

hr_add_test(graphs.cpu LABELS graphs COMMAND test_graphs cpu)
hr_add_test(graphs.h100 PROFILE h100 LABELS graphs COMMAND test_graphs cuda:0)
hr_add_test(graphs.gb10 PROFILE gb10 LABELS graphs COMMAND test_graphs cuda:0)
hr_add_test(graphs.mi300 PROFILE mi300 LABELS graphs COMMAND test_graphs hip:0)
hr_add_test(graphs.strix-halo PROFILE strix-halo LABELS graphs COMMAND test_graphs hip:0)
hr_add_test(graphs.forwarded LABELS graphs COMMAND test_graphs hip:0 ENVIRONMENT ${forwarded})
hr_add_test(graphs.simulated.h100 PROFILE h100 LABELS graphs COMMAND test_graphs_simulated cuda:0)
hr_add_test(graphs.simulated.mi300 PROFILE mi300 LABELS graphs COMMAND test_graphs_simulated hip:0)
hr_add_test(graphs.simulated.strix-halo PROFILE strix-halo LABELS graphs COMMAND test_graphs_simulated hip:0)
