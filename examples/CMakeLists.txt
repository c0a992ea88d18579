add_subdirectory(llm)
