# The gauges read /proc and glibc's allocator. Nothing here needs cmocka, so the programs run wherever they are copied.
if(NOT system STREQUAL linux)
  return()
endif()

add_library(hr_soak OBJECT soak.c world.c kit.c operations.c gauges.c)
target_link_libraries(hr_soak PUBLIC headrace_static Threads::Threads)

add_executable(test_soak main.c)
add_executable(test_soak_planted main.c planted.c)
add_library(soak MODULE) # for beside_torch.py
foreach(target test_soak test_soak_planted soak)
  target_link_libraries(${target} PRIVATE hr_soak)
  add_dependencies(${target} headrace_sim_cuda headrace_sim_hip)
endforeach()
target_link_options(test_soak_planted PRIVATE LINKER:--wrap=hr_upload_with,--wrap=hr_weights_destroy)

# Small slots and a low cap make copies of this size take several chunks, and threads compete for the pool.
set(small HEADRACE_CHUNK_SIZE=64K HEADRACE_STAGING_THRESHOLD=64K HEADRACE_PINNED_LIMIT=1M HEADRACE_THREADS=4
          HEADRACE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

function(soak name program device)
  hr_add_test(soak.${name} LABELS soak ENVIRONMENT ${small} ${ARGN}
              COMMAND ${program} ${device} ${CMAKE_CURRENT_BINARY_DIR}/${name} --steps 2 --size 192)
endfunction()

soak(cpu test_soak cpu)
soak(h100 test_soak cuda:0 PROFILE h100)
soak(strix-halo test_soak hip:0 PROFILE strix-halo)

if(NOT HEADRACE_SANITIZE)
  set(plants byte heap descriptor device)
  set(findings "FAILED (pageable copy|passing thread): 1 of" "heap KiB +GREW" "descriptors +GREW" "device KiB +GREW")
  foreach(plant finding IN ZIP_LISTS plants findings)
    soak(finds.${plant} test_soak_planted cuda:0 SOAK_PLANT=${plant} PROFILE h100)
    set_tests_properties(soak.finds.${plant} PROPERTIES PASS_REGULAR_EXPRESSION "${finding}.*the soak FAILED")
  endforeach()
endif()
