# The kernels are compiled at run time, for whichever device is there, so the program carries their text.
foreach(file step.h kernels.c)
  string(MAKE_C_IDENTIFIER text_of_${file} symbol)
  add_custom_command(OUTPUT ${symbol}.c DEPENDS ${file} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/${file} -DOUTPUT=${symbol}.c
                             -DSYMBOL=${symbol} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  list(APPEND texts ${symbol}.c)
endforeach()

add_library(llm_engine STATIC config.c engine.c forward.c generate.c json.c model.c score.c support.c tokens.c ${texts})
target_include_directories(llm_engine PUBLIC .)
target_link_libraries(llm_engine PUBLIC headrace_static m)

# feed.c stays out of the library, so that the tests can link other feeds in its place.
add_executable(llm main.c feed.c)
target_link_libraries(llm PRIVATE llm_engine)
if(WIN32)
  target_sources(llm PRIVATE windows/start.c)
  target_link_options(llm PRIVATE -municode)
endif()
